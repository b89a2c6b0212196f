//go:build system

package cloudinit_test

import (
	"io"
	"mime/multipart"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"kedge/internal/boundary/source"
)

// TestFixturesPassTheSchemaOfCloudInit runs Debian's cloud-init. Its package is unpacked, since installing it
// would change how this machine boots, and it gets no network, since it may look for a metadata service.
func TestFixturesPassTheSchemaOfCloudInit(t *testing.T) {
	dir := t.TempDir()
	unpack := exec.Command("sh", "-ec", "apt-get -q download cloud-init; dpkg-deb -x cloud-init_*.deb .")
	unpack.Dir = dir
	if output, err := unpack.CombinedOutput(); err != nil {
		t.Fatalf("cannot unpack cloud-init: %v\n%s", err, output)
	}
	check := func(config string) (string, error) {
		file := filepath.Join(dir, "user-data")
		if err := os.WriteFile(file, []byte(config), 0o600); err != nil {
			t.Fatal(err)
		}
		cmd := exec.Command("unshare", "--net", "/usr/bin/python3", filepath.Join(dir, "usr/bin/cloud-init"), "schema", "--config-file", file)
		cmd.Env = append(os.Environ(), "PYTHONPATH="+filepath.Join(dir, "usr/lib/python3/dist-packages"))
		output, err := cmd.CombinedOutput()
		return string(output), err
	}

	if output, err := check("#cloud-config\npackages: 7\n"); err == nil || !strings.Contains(output, "packages") {
		t.Fatalf("a wrong config was not refused: %v\n%s", err, output)
	}
	configs := append(configsIn(t, fixture(t, "multipart.mime")),
		fixture(t, "everything.yaml"), fixture(t, "encodings.yaml"), fixture(t, "../../../../examples/provisioning/user-data.yaml"))
	for _, config := range configs {
		if output, err := check(config); err != nil {
			t.Errorf("%v\n%s\nfor\n%s", err, output, config)
		}
	}
}

// configsIn returns the cloud-config parts of a message, which the schema command does not take whole.
func configsIn(t *testing.T, message string) (configs []string) {
	t.Helper()
	parts := multipart.NewReader(strings.NewReader(message), "PART")
	for part, err := parts.NextPart(); err == nil; part, err = parts.NextPart() {
		body, _ := io.ReadAll(part)
		config := string(body)
		if decoded, err := source.Base64(config); err == nil {
			config = decoded
		}
		if strings.HasPrefix(config, "#cloud-config") {
			configs = append(configs, config)
		}
	}
	if len(configs) != 3 {
		t.Fatalf("found %d of the 3 cloud-config parts", len(configs))
	}
	return configs
}
