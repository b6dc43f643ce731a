package httpcall

import (
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	toolsv1 "github.com/agentstep/agentstep/gen/agentstep/tools/v1"
	"github.com/agentstep/agentstep/internal/outbound"
	"github.com/agentstep/agentstep/internal/problem"
	"github.com/agentstep/agentstep/internal/redact"
)

// Account is where a connection's calls go, and with what credentials.
type Account struct {
	baseURL string
	headers http.Header
	query   map[string]string
	grant   *clientcredentials.Config // may be nil

	secrets  []map[string]string
	redactor atomic.Pointer[redact.Redactor]
	// fetching is held while a token is fetched. It is a channel, so that waiting can be given up.
	fetching chan struct{}
	token    atomic.Pointer[oauth2.Token]
	tokens   map[string]string // the latest, which a slow call may still echo
	issued   int
}

// NewAccount checks a connection's credentials, for use at a URL that may be empty.
func NewAccount(connection *toolsv1.Connection, baseURL string, more ...map[string]string) (*Account, problem.List) {
	headers := map[string]string{}
	maps.Copy(headers, connection.GetHeaders())
	maps.Copy(headers, connection.GetMcp().GetHeaders())
	problems := outbound.CheckHeaders(headers)
	a := &Account{
		baseURL: strings.TrimRight(baseURL, "/"), query: connection.GetQuery(), headers: http.Header{},
		secrets: append(more, headers, connection.GetQuery(), map[string]string{"secret": connection.GetSigningSecret()}), fetching: make(chan struct{}, 1), tokens: map[string]string{},
	}
	for name, value := range headers {
		a.headers.Set(name, value)
	}
	if connection.GetAuth() != nil && a.headers.Get("Authorization") != "" {
		problems.Add("headers", "give an Authorization header, basicAuth or oauth2, but only one")
	}
	if basic := connection.GetBasicAuth(); basic != nil {
		headers["Authorization"] = basicHeader(basic.GetUsername(), basic.GetPassword())
		a.headers.Set("Authorization", headers["Authorization"])
	}
	if grant := connection.GetOauth2(); grant != nil {
		if err := outbound.CheckURL(grant.GetTokenUrl()); err != nil {
			problems.Add("oauth2.tokenUrl", "%v", err)
		}
		a.grant = &clientcredentials.Config{
			TokenURL: grant.GetTokenUrl(), ClientID: grant.GetClientId(), ClientSecret: grant.GetClientSecret(), Scopes: grant.GetScopes(), EndpointParams: url.Values{},
		}
		for name, value := range grant.GetParams() {
			a.grant.EndpointParams.Set(name, value)
		}
		a.secrets = append(a.secrets, map[string]string{
			"secret": grant.GetClientSecret(), "authorization": basicHeader(url.QueryEscape(grant.GetClientId()), url.QueryEscape(grant.GetClientSecret())),
		})
	}
	a.secrets = append(a.secrets, a.tokens)
	a.redactor.Store(redact.New(baseURL, a.secrets...))
	return a, problems
}

func basicHeader(user, password string) string {
	return "Basic " + base64.StdEncoding.EncodeToString([]byte(user+":"+password))
}

// Redactor knows the account's credentials, and its recent tokens.
func (a *Account) Redactor() *redact.Redactor { return a.redactor.Load() }

// Owns reports whether a header or a query parameter is the account's to set.
func (a *Account) Owns(name string) bool {
	_, inQuery := a.query[name]
	return inQuery || a.headers.Get(name) != ""
}

// Serves reports whether a URL has the account's scheme and host.
func (a *Account) Serves(address *url.URL) bool {
	base, err := url.Parse(a.baseURL)
	return err == nil && base.Scheme == address.Scheme && base.Host == address.Host
}

// sign gives a request the account's credentials, and returns the token among them, if any.
func (a *Account) sign(request *http.Request, client *http.Client) (*oauth2.Token, error) {
	maps.Copy(request.Header, a.headers)
	request.Host = cmp.Or(a.headers.Get("Host"), request.Host)
	for name, value := range a.query {
		request.URL.RawQuery = strings.TrimPrefix(request.URL.RawQuery+"&"+queryPair(name, value), "&")
	}
	if a.grant == nil {
		return nil, nil
	}
	token, err := a.currentToken(request.Context(), client)
	if err == nil {
		token.SetAuthHeader(request)
	}
	return token, err
}

func (a *Account) currentToken(ctx context.Context, client *http.Client) (*oauth2.Token, error) {
	if token := a.token.Load(); token.Valid() {
		return token, nil
	}
	select {
	case a.fetching <- struct{}{}:
		defer func() { <-a.fetching }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if token := a.token.Load(); token.Valid() {
		return token, nil
	}
	token, err := a.grant.Token(context.WithValue(ctx, oauth2.HTTPClient, client))
	if err != nil {
		return nil, fmt.Errorf("cannot get an OAuth token: %s", problem.Shorten(a.Redactor().Error(err), 300))
	}
	a.issued++
	a.tokens[fmt.Sprint("token", a.issued%8)] = token.AccessToken
	a.redactor.Store(redact.New(a.baseURL, a.secrets...))
	a.token.Store(token)
	return token, nil
}
