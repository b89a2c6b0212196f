//go:build system

package main

import (
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"testing/fstest"

	"kedge/internal/client"
	"kedge/internal/protocol"
	"kedge/internal/sandbox/sandboxtest"
)

const (
	releaseBytes = 64 << 10
	resources    = 30
	// changed is how many of them a release changes on a machine.
	changed = 3
)

// build makes a native release of about releaseBytes. Its templates use values, a secret and the hostname.
func (b *bench) build(version string) protocol.Release {
	documents := make([]string, resources)
	for i := range documents {
		content := fmt.Sprintf("setting %d of %s", i, version)
		switch {
		case i == 0:
			content += " for {{ host }}: {{ values.db.password }}"
		case i%5 == 0:
			content += ": {{ values.workers }} workers on {{ values.db.host }}"
		}
		documents[i] = fmt.Sprintf("type: File\nname: conf-%d\ndesired:\n  path: /etc/app/%[1]d.conf\n  mode: \"0640\"\n  content: %q", i, content)
	}
	bulk := make([]byte, releaseBytes)
	_, _ = rand.Read(bulk) // never fails
	tree := fstest.MapFS{"files/bulk.txt": {Data: base64.StdEncoding.AppendEncode(nil, bulk)}}
	for path, content := range sandboxtest.Native(documents...) {
		tree[path] = &fstest.MapFile{Data: []byte(content)}
	}
	b.check(b.repo.Tag(b.ctx, version, tree))
	build, err := b.api.Build(b.ctx, protocol.BuildRequest{GitRef: version})
	b.check(err)
	return get[protocol.Release](b, client.Item(protocol.PathReleases, build.ReleaseUUID))
}

// units are a pass over such a release.
func units() []protocol.Unit {
	all := make([]protocol.Unit, resources)
	for i := range all {
		all[i] = protocol.Unit{Ref: fmt.Sprintf("File[conf-%d]", i), Provider: "file", Action: protocol.ActionNone, State: protocol.UnitConverged, DurationMS: 0.05}
		if i < changed {
			all[i].Action, all[i].Reason, all[i].Diff = protocol.ActionUpdate, "content differs", "@@ -1 +1 @@\n-setting of the last release\n+setting of this release\n"
		}
	}
	return all
}
