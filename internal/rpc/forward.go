package rpc

import (
	"context"
	"errors"
	"io"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/emptypb"
)

// Forward serves a service by passing its calls to another process, so that clients
// need only one address. It handles any method but a two-way stream.
func Forward(server grpc.ServiceRegistrar, service *grpc.ServiceDesc, to grpc.ClientConnInterface) {
	forwarded := &grpc.ServiceDesc{ServiceName: service.ServiceName, HandlerType: (*any)(nil), Metadata: service.Metadata}
	add := func(method string) {
		forwarded.Streams = append(forwarded.Streams, grpc.StreamDesc{
			StreamName:    method,
			ServerStreams: true,
			ClientStreams: true,
			Handler: func(_ any, stream grpc.ServerStream) error {
				return relay(stream, to, "/"+service.ServiceName+"/"+method)
			},
		})
	}
	for _, method := range service.Methods {
		add(method.MethodName)
	}
	for _, stream := range service.Streams {
		add(stream.StreamName)
	}
	server.RegisterService(forwarded, struct{}{})
}

// relay passes messages as Empty, which keeps every field as an unknown one.
func relay(client grpc.ServerStream, to grpc.ClientConnInterface, method string) error {
	ctx, cancel := context.WithCancel(client.Context())
	defer cancel()
	upstream, err := to.NewStream(ctx, &grpc.StreamDesc{ServerStreams: true, ClientStreams: true}, method)
	if err != nil {
		return err
	}
	// RecvMsg reports why a send failed.
	for sent := true; sent; {
		request := &emptypb.Empty{}
		err := client.RecvMsg(request)
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		sent = err == nil && upstream.SendMsg(request) == nil
	}
	_ = upstream.CloseSend()
	for {
		response := &emptypb.Empty{}
		if err := upstream.RecvMsg(response); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if err := client.SendMsg(response); err != nil {
			return err
		}
	}
}
