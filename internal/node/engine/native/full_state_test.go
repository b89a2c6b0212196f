package native_test

import (
	"os"
	"path/filepath"
	"testing"

	"kedge/internal/node/engine"
	"kedge/internal/node/host"
)

func TestAMissingFileIsRestoredAlthoughItsDebtCannotBeSaved(t *testing.T) {
	t.Parallel()
	m, dir := machineAt(t, "/"), t.TempDir()
	program := m.program("File[conf] {path: " + dir + "/conf, content: x}\n" +
		"Exec[reload] {command: 'echo >>" + dir + "/reloads', runOn: ['File[conf]']}")
	m.run(program, engine.Options{})
	// With a directory at its staging name, the ledger can be read and not written, as on a full disk.
	must(t, os.MkdirAll(host.StagingPath(filepath.Join(m.state, "native/ledger.json")), 0o700))
	must(t, os.Remove(dir+"/conf"))

	m.run(program, engine.Options{Leave: map[string]string{"Exec[reload]": "paused"}})
	expect(t, "the disk", list(t, dir), `conf 0644 "x"`+"\n"+`reloads 0644 "\n"`)
	for range 2 {
		m.run(program, engine.Options{})
		expect(t, "the disk, once the debt can be paid", list(t, dir), `conf 0644 "x"`+"\n"+`reloads 0644 "\n\n"`)
	}
}
