package filestore

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"net/url"
	"strconv"
	"time"

	"google.golang.org/grpc/codes"

	toolsv1 "github.com/agentstep/agentstep/gen/agentstep/tools/v1"
	"github.com/agentstep/agentstep/internal/fileref"
	"github.com/agentstep/agentstep/internal/problem"
)

// LinkLife is how long a link works unless someone says otherwise.
const LinkLife = 15 * time.Minute

func (s *Store) signature(tenant, id, expires string) string {
	mac := hmac.New(sha256.New, s.LinkKey)
	fmt.Fprintf(mac, "%q%q%q", tenant, id, expires)
	return base64.RawURLEncoding.EncodeToString(mac.Sum(nil))
}

// Sign returns a link that works until a time.
func (s *Store) Sign(tenant, id string, until time.Time) string {
	expires := strconv.FormatInt(until.Unix(), 10)
	return fileref.Link(id, url.Values{"expires": {expires}, "signature": {s.signature(tenant, id, expires)}, "tenant": {tenant}})
}

// Follow returns the file that a link is for.
func (s *Store) Follow(ctx context.Context, tenant, link string) (*toolsv1.File, error) {
	id, query := fileref.ParseLink(link)
	if !hmac.Equal([]byte(query.Get("signature")), []byte(s.signature(tenant, id, query.Get("expires")))) {
		return nil, problem.Status(codes.PermissionDenied, "LINK_INVALID", "this server did not sign that link; get one from POST /v1/files/{id}:sign")
	}
	if expires, _ := strconv.ParseInt(query.Get("expires"), 10, 64); time.Now().After(time.Unix(expires, 0)) {
		return nil, problem.Status(codes.PermissionDenied, "LINK_EXPIRED", "the link has expired")
	}
	return s.Get(ctx, tenant, id)
}
