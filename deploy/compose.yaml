# All four services in one container, on PostgreSQL. See docs/deploying.md.
name: agentstep
services:
  agentstep:
    build: {context: .., dockerfile: deploy/Dockerfile}
    environment:
      AGENTSTEP_DATABASE: postgres://agentstep:${POSTGRES_PASSWORD:?set it to letters and digits}@postgres/agentstep?sslmode=disable
      AGENTSTEP_SECRET_KEY: ${AGENTSTEP_SECRET_KEY:?set it to 64 hex digits}
    # There is no TLS here, so the ports are for this host only.
    ports: ["127.0.0.1:8080:8080", "127.0.0.1:9090:9090"]
    depends_on: {postgres: {condition: service_healthy}}
    healthcheck:
      test: [CMD, python3, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8080/readyz')"]
      interval: 10s
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    restart: unless-stopped
    # --drain, and 30 seconds for writes in flight.
    stop_grace_period: 45s
  postgres:
    image: postgres:17
    environment: {POSTGRES_USER: agentstep, POSTGRES_PASSWORD: "${POSTGRES_PASSWORD}"}
    volumes: [postgres:/var/lib/postgresql/data]
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=agentstep]
      interval: 2s
      retries: 30
    restart: unless-stopped
volumes:
  postgres:
