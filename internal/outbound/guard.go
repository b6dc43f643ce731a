package outbound

import (
	"errors"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"syscall"

	"code.dny.dev/ssrf"
)

// Guard decides where a request may go when its address came from data or from a model,
// and not from the operator.
type Guard struct {
	// Allowed are ranges that may be reached although they are not public.
	Allowed []netip.Prefix
}

// ErrNotPublic reports an address that the guard refuses.
var ErrNotPublic = errors.New("its address is not public; the operator can allow it with --allow-address")

var public = ssrf.New()

// Permits reports whether an address is public or allowed.
func (g Guard) Permits(address netip.Addr) bool {
	address = address.Unmap()
	return public.SafeAddr(address) == nil || slices.ContainsFunc(g.Allowed, func(allowed netip.Prefix) bool { return allowed.Contains(address) })
}

// Transport checks each address as it is dialled, so neither a name nor a redirect gets
// past. It uses no proxy, which would hide the address.
func (g Guard) Transport() *http.Transport {
	transport := NewTransport()
	transport.Proxy = nil
	transport.DialContext = (&net.Dialer{Timeout: dialTimeout, Control: func(_, address string, _ syscall.RawConn) error {
		if parsed, err := netip.ParseAddrPort(address); err != nil || !g.Permits(parsed.Addr()) {
			return ErrNotPublic
		}
		return nil
	}}).DialContext
	return transport
}
