package rpc

import (
	"context"
	"errors"
	"io"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/emptypb"
)

// Forward serves a service by passing its calls to another process, so that clients
// need only one address. It handles unary and server-streaming methods.
func Forward(server grpc.ServiceRegistrar, service *grpc.ServiceDesc, to grpc.ClientConnInterface) {
	forwarded := &grpc.ServiceDesc{ServiceName: service.ServiceName, HandlerType: (*any)(nil), Metadata: service.Metadata}
	add := func(method string) {
		forwarded.Streams = append(forwarded.Streams, grpc.StreamDesc{
			StreamName:    method,
			ServerStreams: true,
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
	request := &emptypb.Empty{}
	if err := client.RecvMsg(request); err != nil {
		return err
	}
	upstream, err := to.NewStream(ctx, &grpc.StreamDesc{ServerStreams: true}, method)
	if err != nil {
		return err
	}
	// RecvMsg reports why a send failed.
	_ = upstream.SendMsg(request)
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
