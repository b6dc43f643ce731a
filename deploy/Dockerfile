# From the repository's root: docker build -f deploy/Dockerfile -t agentstep .
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS TARGETARCH VERSION
RUN CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH \
    go build -trimpath -ldflags "-s -w -X main.version=$VERSION" -o /agentstep ./cmd/agentstep

# Python is for script steps. The image also brings CA certificates and time zones.
FROM python:3.13-slim
COPY --from=build /agentstep /usr/local/bin/agentstep
RUN install -d -o 65532 -g 65532 /data
USER 65532:65532
WORKDIR /data
ENV AGENTSTEP_DATA=/data
VOLUME /data
EXPOSE 8080 9090
ENTRYPOINT ["agentstep"]
CMD ["serve", "--auth", "--http=0.0.0.0:8080", "--grpc=0.0.0.0:9090"]
