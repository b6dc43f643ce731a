package blob

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"net/url"
	"path"
	"strings"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/agentstep/agentstep/internal/outbound"
)

type bucket struct {
	client       *minio.Client
	name, prefix string
}

var errBadBucket = errors.New("write the blob store as s3://BUCKET/PREFIX?endpoint=URL&region=NAME, and give its keys in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")

func openBucket(location string) (Store, error) {
	parsed, err := url.Parse(location)
	if err != nil || parsed.Host == "" || parsed.User != nil {
		return nil, errBadBucket
	}
	query := parsed.Query()
	endpoint, err := outbound.ParseBaseURL(cmp.Or(query.Get("endpoint"), "https://s3.amazonaws.com"))
	sources := []credentials.Provider{&credentials.EnvAWS{}, &credentials.FileAWSCredentials{}}
	if !query.Has("endpoint") {
		sources = append(sources, &credentials.IAM{}) // a machine's role is for AWS alone
	}
	options := &minio.Options{Creds: credentials.NewChainCredentials(sources), Region: query.Get("region"), MaxRetries: 4}
	query.Del("endpoint")
	if query.Del("region"); err != nil || len(query) > 0 || strings.Trim(endpoint.Path, "/") != "" {
		return nil, errBadBucket
	}
	options.Secure = endpoint.Scheme == "https"
	client, err := minio.New(endpoint.Host, options)
	return bucket{client, parsed.Host, strings.Trim(parsed.Path, "/")}, err
}

func (b bucket) object(key string) string { return path.Join(b.prefix, key) }

func (b bucket) Put(ctx context.Context, key string, from io.Reader, size int64) error {
	_, err := b.client.PutObject(ctx, b.name, b.object(key), from, size, minio.PutObjectOptions{DisableMultipart: true})
	return err
}

func (b bucket) Get(ctx context.Context, key string) (io.ReadCloser, error) {
	body, _, _, err := minio.Core{Client: b.client}.GetObject(ctx, b.name, b.object(key), minio.GetObjectOptions{})
	if minio.ToErrorResponse(err).Code == minio.NoSuchKey {
		return nil, fs.ErrNotExist
	}
	return body, err
}

func (b bucket) Delete(ctx context.Context, key string) error {
	return b.client.RemoveObject(ctx, b.name, b.object(key), minio.RemoveObjectOptions{})
}
