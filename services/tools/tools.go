// Package tools is the service that calls tools on the right account, and keeps files. It
// alone holds credentials and the key that encrypts them, and it calls no other service.
package tools

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net/netip"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"

	toolsv1 "github.com/agentstep/agentstep/gen/agentstep/tools/v1"
	"github.com/agentstep/agentstep/internal/outbound"
	"github.com/agentstep/agentstep/internal/problem"
	"github.com/agentstep/agentstep/internal/runstate"
	"github.com/agentstep/agentstep/internal/sqlitedb"
	"github.com/agentstep/agentstep/internal/tenant"
	"github.com/agentstep/agentstep/internal/toolname"
	"github.com/agentstep/agentstep/services/tools/internal/blob"
	"github.com/agentstep/agentstep/services/tools/internal/catalog"
	"github.com/agentstep/agentstep/services/tools/internal/database"
	"github.com/agentstep/agentstep/services/tools/internal/datatable"
	"github.com/agentstep/agentstep/services/tools/internal/filestore"
	"github.com/agentstep/agentstep/services/tools/internal/httpcall"
	"github.com/agentstep/agentstep/services/tools/internal/mcpcall"
	"github.com/agentstep/agentstep/services/tools/internal/pdftext"
	"github.com/agentstep/agentstep/services/tools/internal/script"
	"github.com/agentstep/agentstep/services/tools/internal/vault"
	"github.com/agentstep/agentstep/services/tools/internal/workspace"
)

// Config configures the service.
type Config struct {
	// DataDir is the folder of tools.db.
	DataDir string
	// SecretKey encrypts what is stored; see ParseSecretKey. Default: secret.key in
	// DataDir, made on first use, which protects a copy of the database but not of the folder.
	SecretKey []byte
	// Blobs is where the bytes of files go: a folder, or an s3:// URL. Default: files/ in DataDir.
	Blobs string
	// AllowedAddresses may be fetched from although they are not public. Whoever supplies a
	// run's data can then reach them. Default none.
	AllowedAddresses []netip.Prefix
	// Command returns the stdio MCP server that the operator's config file gives for a
	// connection. No command comes from anywhere else. Default: there are none.
	Command func(connection string) (Command, error)
}

// Command is a program to start, with its folder and its whole environment.
type Command = mcpcall.Command

// RotateKey encrypts a data folder's credentials anew, while no service has it open. Without
// a new key, it makes one and keeps it in the folder.
func RotateKey(ctx context.Context, config Config, newKey []byte) error {
	db, err := database.Open(ctx, config.DataDir)
	if err != nil {
		return err
	}
	v, err := vault.Open(ctx, db, config.DataDir, config.SecretKey)
	if err == nil {
		err = v.Rotate(ctx, config.DataDir, newKey)
	}
	return errors.Join(err, db.Close())
}

// ParseSecretKey reads a key of 64 hex digits.
func ParseSecretKey(text string) ([]byte, error) { return vault.ParseKey(text) }

// Service is the tools service.
type Service struct {
	db      *sqlitedb.DB
	vault   *vault.Vault
	files   *filestore.Store
	pdfs    *pdftext.Reader
	scripts *script.Runner
	shared  *catalog.Shared
	current atomic.Pointer[contents]
	putting sync.Mutex
}

// New opens the database and loads the catalog.
func New(ctx context.Context, config Config) (*Service, error) {
	db, err := database.Open(ctx, config.DataDir)
	if err != nil {
		return nil, err
	}
	s := &Service{db: db, pdfs: pdftext.NewReader(filepath.Join(config.DataDir, "cache")), scripts: script.NewRunner()}
	if err := s.load(ctx, config); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return s, nil
}

func (s *Service) load(ctx context.Context, config Config) (err error) {
	if s.vault, err = vault.Open(ctx, s.db, config.DataDir, config.SecretKey); err != nil {
		return err
	}
	guard := outbound.Guard{Allowed: config.AllowedAddresses}
	blobs, err := blob.Open(cmp.Or(config.Blobs, filepath.Join(config.DataDir, "files")))
	if err != nil {
		return err
	}
	s.files = filestore.New(filestore.Config{
		DB: s.db, Blobs: blobs, Spool: config.DataDir,
		LinkKey: s.vault.LinkKey, Guard: guard,
	})
	s.shared = &catalog.Shared{Caller: httpcall.NewCaller(outbound.NewTransport), Files: s.files, Command: config.Command, Guarded: httpcall.NewCaller(guard.Transport)}
	s.shared.BuiltIn = workspace.Tools(s.db, s.files)
	maps.Copy(s.shared.BuiltIn, datatable.Tools(s.db))
	s.shared.BuiltIn[toolname.HTTPRequest] = s.shared.Guarded.AnyRequest()
	entries, err := s.vault.Load(ctx, tenant.Default)
	if err != nil {
		return err
	}
	stored, err := s.decode(entries, nil)
	s.current.Store(stored)
	return err
}

// Register adds the public API to a server.
func (s *Service) Register(server grpc.ServiceRegistrar) {
	toolsv1.RegisterToolsServiceServer(server, &toolsServer{Service: s})
	toolsv1.RegisterFilesServiceServer(server, &filesServer{Service: s})
}

// RegisterInternal adds the API that only the agent service may use.
func (s *Service) RegisterInternal(server grpc.ServiceRegistrar) {
	toolsv1.RegisterVaultServiceServer(server, &vaultServer{Service: s})
	toolsv1.RegisterScriptsServiceServer(server, &scriptsServer{Service: s})
}

// Close stops scripts and closes the database.
func (s *Service) Close() error {
	s.scripts.Close()
	s.current.Load().catalog.Retire(nil)
	s.shared.Close()
	s.files.Close()
	return s.db.Close()
}

type toolsServer struct {
	toolsv1.UnimplementedToolsServiceServer
	*Service
}

func (s *toolsServer) GetCatalog(context.Context, *toolsv1.GetCatalogRequest) (*toolsv1.Catalog, error) {
	return s.current.Load().catalog.Public, nil
}

func (s *toolsServer) MapConnections(_ context.Context, request *toolsv1.MapConnectionsRequest) (*toolsv1.MapConnectionsResponse, error) {
	catalog := s.current.Load().catalog
	chosen := map[string]string{}
	for _, service := range slices.Concat(slices.Sorted(maps.Keys(request.GetConnections())), request.GetServices()) {
		name, named := request.GetConnections()[service]
		connection, err := catalog.Connection(service, name)
		if named && name == "" {
			err = errors.New("the name of the connection for the service " + service + " is empty")
		}
		if err != nil {
			return nil, problem.Status(codes.NotFound, runstate.ConnectionNotFound, "%v", err)
		}
		if slices.Contains(request.GetServices(), service) {
			chosen[service] = connection
		}
	}
	return &toolsv1.MapConnectionsResponse{Connections: chosen}, nil
}

func (s *toolsServer) CallTool(ctx context.Context, request *toolsv1.CallToolRequest) (*toolsv1.CallToolResponse, error) {
	return s.current.Load().catalog.Call(ctx, request), nil
}

func (s *toolsServer) DiscoverTools(ctx context.Context, request *toolsv1.DiscoverToolsRequest) (*toolsv1.DiscoverToolsResponse, error) {
	return s.current.Load().catalog.Discover(ctx, request), nil
}
