package rpc

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"os"
	"sync"
	"time"

	"google.golang.org/grpc/credentials"
)

// Certificates are PEM files that are read again when they change.
type Certificates struct {
	// Cert and Key are this process's own. CA signs those of the other side.
	Cert, Key, CA string

	mu     sync.Mutex
	read   time.Time
	config *tls.Config
}

// Config returns the settings for one handshake, as a client or as a server. While the files are
// half replaced it returns the last good ones.
func (c *Certificates) Config() (*tls.Config, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Since(c.read) > time.Second {
		config, err := c.load()
		if err != nil && c.config == nil {
			return nil, err
		}
		c.read, c.config = time.Now(), cmp.Or(config, c.config)
	}
	return c.config, nil
}

func (c *Certificates) load() (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12, NextProtos: []string{"h2", "http/1.1"}}
	if c.Cert != "" {
		pair, err := tls.LoadX509KeyPair(c.Cert, c.Key)
		if err != nil {
			return nil, fmt.Errorf("the certificate %s and its key: %w", c.Cert, err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	if c.CA != "" {
		text, err := os.ReadFile(c.CA)
		if config.RootCAs = x509.NewCertPool(); err != nil || !config.RootCAs.AppendCertsFromPEM(text) {
			return nil, cmp.Or(err, fmt.Errorf("%s holds no PEM certificate", c.CA))
		}
		// Users have keys instead.
		config.ClientCAs, config.ClientAuth = config.RootCAs, tls.VerifyClientCertIfGiven
	}
	return config, nil
}

// ServerConfig is for a listener.
func (c *Certificates) ServerConfig() *tls.Config {
	return &tls.Config{MinVersion: tls.VersionTLS12, GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) { return c.Config() }}
}

// reloading is a client's credentials, with the files as they are at each handshake.
type reloading struct {
	credentials.TransportCredentials
	files *Certificates
}

func (r reloading) Clone() credentials.TransportCredentials { return r }

func (r reloading) ClientHandshake(ctx context.Context, authority string, conn net.Conn) (net.Conn, credentials.AuthInfo, error) {
	config, err := r.files.Config()
	if err != nil {
		return nil, nil, err
	}
	return credentials.NewTLS(config).ClientHandshake(ctx, authority, conn)
}
