//go:build system

package main

import (
	"errors"
	"fmt"

	"kedge/internal/client"
	"kedge/internal/protocol"
)

const (
	latestChange = protocol.PathChanges + "/" + protocol.LatestChange
	secretPath   = protocol.PathSecrets + "/DB_PASSWORD"
)

// change takes edits through two environments, of which the first has a tenth of the machines.
func change(b *bench, machines int) {
	b.addEnvironment("staging", 10)
	staging, prod := b.enrol("staging", machines/10), b.enrol("prod", machines-machines/10)
	staging.follow()
	prod.follow()
	b.rollOut(b.build("v1.0.0"), machines)
	passes := 1
	edit := func(what, path string, with body) {
		b.timed(what, func() {
			b.patch(path, with)
			ended, err := client.Follow(b.ctx, b.api, latestChange, func(c protocol.Change) bool { return c.Status != protocol.ChangeRunning }, b.check)
			if b.check(err); ended.Status != protocol.ChangeCompleted || ended.Machines.Applied != machines {
				b.check(errors.New("the change did not reach every machine"))
			}
			passes++
			b.await(func() bool { return int(staging.reports.Load()+prod.reports.Load()) >= passes*machines })
		})
	}
	for i := range 3 {
		edit("from the edit of a value to all shown as applied", protocol.PathAccount, workers(16+i))
		edit("the same for a secret", secretPath, body{"value": fmt.Sprint("password number ", i)})
	}
}
