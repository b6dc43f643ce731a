package main

import "runtime/debug"

// version is set by the linker in a release. Any other build has the one that Go records.
var version string

func buildVersion() string {
	if info, ok := debug.ReadBuildInfo(); ok && version == "" {
		return info.Main.Version
	}
	return version
}
