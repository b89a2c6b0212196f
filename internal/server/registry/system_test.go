//go:build system

package registry_test

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"kedge/internal/release"
	"kedge/internal/server/pki"
	"kedge/internal/server/registry"
)

func run(t *testing.T, program string, args ...string) {
	t.Helper()
	if output, err := exec.Command(program, args...).CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", program, err, output)
	}
}

// distribution starts docker-registry on loopback, trusting the keys in dir, and returns its address and configuration.
func distribution(t *testing.T, dir string) (address, config string) {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	address, config = listener.Addr().String(), filepath.Join(dir, "config.yml")
	listener.Close()
	err := os.WriteFile(config, fmt.Appendf(nil, `
version: 0.1
storage:
  filesystem: {rootdirectory: %[1]s/storage}
  delete: {enabled: true}
http: {addr: "%[2]s"}
auth:
  token: {realm: "http://%[2]s/unused", issuer: %s, service: %s, rootcertbundle: %[1]s/%[5]s}
`, dir, address, registry.Issuer, registry.Service, pki.RegistryFile), 0o600)
	if err != nil {
		t.Fatal(err)
	}
	server := exec.CommandContext(t.Context(), "docker-registry", "serve", config)
	if err := server.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = server.Wait() })
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
		if response, err := http.Get("http://" + address + "/v2/"); err == nil {
			response.Body.Close()
			return address, config
		}
	}
	t.Fatal("docker-registry did not start")
	return "", ""
}

// expectCopy reads a release with skopeo.
func expectCopy(t *testing.T, repository, want string, credentials ...string) {
	t.Helper()
	dir, digest := t.TempDir(), release.Digest([]byte(want))
	args := append([]string{"--insecure-policy", "copy", "--src-tls-verify=false"}, credentials...)
	t.Setenv("XDG_DATA_HOME", t.TempDir())
	t.Setenv("_CONTAINERS_ROOTLESS_UID", "1000") // or root would keep its cache in /var/lib
	run(t, "skopeo", append(args, "docker://"+repository+":"+registry.Tag(digest), "dir:"+dir)...)
	if got, err := os.ReadFile(filepath.Join(dir, digest)); string(got) != want {
		t.Errorf("skopeo read %q, %v", got, err)
	}
}

func TestOutsideRegistry(t *testing.T) {
	dir := t.TempDir()
	keys := must(pki.Open(dir, time.Now))
	address, config := distribution(t, dir)
	location := "http://" + address + "/ops/kedge"
	outside := must(registry.NewOutside(location, keys, time.Now))
	for _, published := range [][2]string{{"acme", "release one"}, {"acme", "release one"}, {"rival", "release two"}, {"acme", "untagged"}} {
		if err := outside.Publish(t.Context(), published[0], []byte(published[1])); err != nil {
			t.Fatal(err)
		}
	}
	// A release that has lost its tag shows that the collector does collect.
	untagged := release.Digest([]byte("untagged"))
	run(t, "rm", "-r", filepath.Join(dir, "storage/docker/registry/v2/repositories/ops/kedge/acme/_manifests/tags", registry.Tag(untagged)))
	run(t, "docker-registry", "garbage-collect", "--delete-untagged", config)

	one, two := release.Digest([]byte("release one")), release.Digest([]byte("release two"))
	pull := must(outside.Pull("acme", one, uncapped))
	expect(t, "GET", pull.URL, pull.Token, "200 release one")
	expect(t, "GET", strings.Replace(pull.URL, one, untagged, 1), pull.Token, "404")
	expectCopy(t, address+"/ops/kedge/acme", "release one", "--src-registry-token", pull.Token)

	rival := must(outside.Pull("rival", two, uncapped))
	expect(t, "GET", rival.URL, rival.Token, "200 release two")
	expect(t, "GET", rival.URL, pull.Token, "401")
	expect(t, "GET", strings.Replace(pull.URL, one, two, 1), pull.Token, "404")
	expect(t, "DELETE", pull.URL, pull.Token, "401")
	expect(t, "POST", "http://"+address+"/v2/ops/kedge/acme/blobs/uploads/", pull.Token, "401")
	expect(t, "GET", pull.URL, "", "401")
	expect(t, "GET", pull.URL, must(outside.Pull("acme", one, time.Now().Add(-2*time.Minute))).Token, "401")

	stranger := must(registry.NewOutside(location, must(pki.Open(t.TempDir(), time.Now)), time.Now))
	if err := stranger.Publish(t.Context(), "acme", []byte("x")); !strings.Contains(fmt.Sprint(err), "must trust registry.pem") {
		t.Errorf("got %v", err)
	}
}

func TestSkopeoReadsTheEmbeddedRegistry(t *testing.T) {
	w, subject, base := embedded(t)
	token, repository := must(subject.Pull("acme", w.add("acme", "release"), uncapped)).Token, strings.TrimPrefix(base, "http://")+"/acme"
	expectCopy(t, repository, "release", "--src-creds", "anyone:"+token)
}
