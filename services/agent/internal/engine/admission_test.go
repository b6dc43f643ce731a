package engine

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestABacklogLeavesRoomForOtherTenants(t *testing.T) {
	a := admission{most: 1000, byTenant: map[string]int{}}
	for _, name := range []string{"a", "b", "c"} {
		for a.admits(name) {
			a.count(name, 1)
		}
	}
	assert.Equal(t, map[string]int{"a": 800, "b": 160, "c": 32}, a.byTenant)
	a.count("a", -100)
	assert.False(t, a.admits("a"))
	assert.True(t, a.admits("b"))
}
