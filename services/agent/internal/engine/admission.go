package engine

import "errors"

// ErrOverloaded refuses a new run. One that was accepted is never refused.
var ErrOverloaded = errors.New("too many runs are under way")

// admission counts the runs under way, by tenant.
type admission struct {
	most, total int
	byTenant    map[string]int
}

// admits lets a tenant hold at most four times the room that is left, so however long its
// backlog, there is room for another's runs.
func (a *admission) admits(tenant string) bool { return a.byTenant[tenant] < 4*(a.most-a.total) }

func (a *admission) count(tenant string, change int) {
	a.total += change
	if a.byTenant[tenant] += change; a.byTenant[tenant] == 0 {
		delete(a.byTenant, tenant)
	}
}
