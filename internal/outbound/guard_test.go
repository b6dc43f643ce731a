package outbound_test

import (
	"net/netip"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/agentstep/agentstep/internal/outbound"
)

func TestGuardPermitsOnlyPublicOrAllowedAddresses(t *testing.T) {
	guard := outbound.Guard{Allowed: []netip.Prefix{netip.MustParsePrefix("10.1.0.0/16")}}
	for address, want := range map[string]bool{
		"93.184.215.14": true, "2606:2800:21f::1": true, "10.1.2.3": true, "::ffff:10.1.2.3": true,
		"10.2.0.1": false, "127.0.0.1": false, "0.0.0.0": false, "169.254.1.1": false, "172.16.0.1": false, "192.168.0.1": false,
		"100.64.0.1": false, "224.0.0.1": false, "::1": false, "::ffff:127.0.0.1": false, "fe80::1%eth0": false, "fd00::1": false, "64:ff9b::7f00:1": false,
	} {
		assert.Equal(t, want, guard.Permits(netip.MustParseAddr(address)), address)
	}
}
