// Package tools is the service that calls tools on the right account, and keeps files. It
// alone holds credentials and the key that encrypts them, and it calls no other service.
package tools

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net/netip"
	"os"
	"path/filepath"
	"sync"
	"time"

	"google.golang.org/grpc"

	toolsv1 "github.com/agentstep/agentstep/gen/agentstep/tools/v1"
	"github.com/agentstep/agentstep/internal/outbound"
	"github.com/agentstep/agentstep/internal/sqldb"
	"github.com/agentstep/agentstep/internal/tenant"
	"github.com/agentstep/agentstep/internal/toolname"
	"github.com/agentstep/agentstep/services/tools/internal/blob"
	"github.com/agentstep/agentstep/services/tools/internal/catalog"
	"github.com/agentstep/agentstep/services/tools/internal/database"
	"github.com/agentstep/agentstep/services/tools/internal/datatable"
	"github.com/agentstep/agentstep/services/tools/internal/filestore"
	"github.com/agentstep/agentstep/services/tools/internal/httpcall"
	"github.com/agentstep/agentstep/services/tools/internal/ledger"
	"github.com/agentstep/agentstep/services/tools/internal/mcpcall"
	"github.com/agentstep/agentstep/services/tools/internal/pdftext"
	"github.com/agentstep/agentstep/services/tools/internal/script"
	"github.com/agentstep/agentstep/services/tools/internal/vault"
	"github.com/agentstep/agentstep/services/tools/internal/workspace"
)

// Config configures the service.
type Config struct {
	// Location is PostgreSQL, or the folder of tools.db. The folder has the key file and caches in any case.
	Location sqldb.Location
	// Drain is how long Close lets writes go on. One that is cut short has an unknown outcome. Default none.
	Drain time.Duration
	// SecretKey encrypts what is stored; see ParseSecretKey. Default: secret.key in
	// the folder, made on first use, which protects a copy of the database but not of the folder.
	SecretKey []byte
	// Blobs is where the bytes of files go: a folder, or an s3:// URL. Default: PostgreSQL, or files/ in the folder.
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
	db, err := database.Open(ctx, config.Location)
	if err != nil {
		return err
	}
	v, err := vault.Open(ctx, db, config.Location.Dir, config.SecretKey)
	if err == nil {
		err = v.Rotate(ctx, config.Location.Dir, newKey)
	}
	return errors.Join(err, db.Close())
}

func (c Config) openBlobs() (blob.Store, error) {
	return blob.Open(cmp.Or(c.Blobs, filepath.Join(c.Location.Dir, "files")))
}

// Move takes the data of a folder that no service has open to PostgreSQL.
func Move(ctx context.Context, config Config) (err error) {
	var files blob.Store
	if config.Blobs == "" {
		files, err = config.openBlobs()
	}
	if err != nil {
		return err
	}
	return database.Move(ctx, config.Location, files)
}

// ParseSecretKey reads a key of 64 hex digits.
func ParseSecretKey(text string) ([]byte, error) { return vault.ParseKey(text) }

// Service is the tools service.
type Service struct {
	db      *sqldb.DB
	vault   *vault.Vault
	files   *filestore.Store
	pdfs    *pdftext.Reader
	scripts *script.Runner
	shared  *catalog.Shared
	ledger  *ledger.Ledger
	drain   time.Duration
	tenants tenant.Each[holder]
}

// New opens the database and loads the catalog.
func New(ctx context.Context, config Config) (*Service, error) {
	db, err := database.Open(ctx, config.Location)
	if err != nil {
		return nil, err
	}
	s := &Service{db: db, drain: config.Drain, pdfs: pdftext.NewReader(filepath.Join(config.Location.Dir, "cache")), scripts: script.NewRunner()}
	if err := s.load(ctx, config); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return s, nil
}

func (s *Service) load(ctx context.Context, config Config) (err error) {
	if s.vault, err = vault.Open(ctx, s.db, config.Location.Dir, config.SecretKey); err != nil {
		return err
	}
	guard := outbound.Guard{Allowed: config.AllowedAddresses}
	blobs, err := config.openBlobs()
	if s.db.Shared && config.Blobs == "" {
		blobs = blob.Table{Queries: s.db.Queries}
	}
	if err := cmp.Or(err, os.MkdirAll(config.Location.Dir, 0o700)); err != nil {
		return err
	}
	s.files = filestore.New(filestore.Config{
		DB: s.db, Blobs: blobs, Spool: config.Location.Dir,
		LinkKey: s.vault.LinkKey, Guard: guard,
	})
	s.shared = &catalog.Shared{Caller: httpcall.NewCaller(outbound.NewTransport), Files: s.files, Retiring: &sync.WaitGroup{}, Command: config.Command, Guarded: httpcall.NewCaller(guard.Transport)}
	s.shared.BuiltIn = workspace.Tools(s.db, s.files)
	maps.Copy(s.shared.BuiltIn, datatable.Tools(s.db))
	s.shared.BuiltIn[toolname.HTTPRequest] = s.shared.Guarded.AnyRequest()
	s.ledger, err = ledger.New(ctx, s.db)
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
	s.ledger.Close(s.drain)
	for h := range s.tenants.All {
		if h.current.Load() != nil {
			h.current.Load().catalog.Retire(nil)
		}
	}
	s.shared.Close()
	s.files.Close()
	return s.db.Close()
}

// Ping reports whether the database answers.
func (s *Service) Ping(ctx context.Context) error { return s.db.Ping(ctx) }
