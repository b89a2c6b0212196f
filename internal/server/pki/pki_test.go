package pki_test

import (
	"bytes"
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"kedge/internal/protocol"
	"kedge/internal/server/pki"
)

var quiet = slog.New(slog.DiscardHandler)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

type clock struct{ ahead atomic.Int64 }

func (c *clock) now() time.Time           { return time.Now().Add(time.Duration(c.ahead.Load())) }
func (c *clock) advance(by time.Duration) { c.ahead.Add(int64(by)) }

func TestReplicasShareKeysAndACrashLosesNone(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "data")
	var group errgroup.Group
	replicas := make([]*pki.Keys, 8)
	for i := range replicas {
		group.Go(func() (err error) {
			replicas[i], err = pki.Open(dir, time.Now)
			return err
		})
	}
	check(t, group.Wait())
	check(t, os.Remove(filepath.Join(dir, pki.CAFile))) // as if the first start had died before writing it
	restarted := must(pki.Open(dir, time.Now))
	for _, replica := range replicas {
		if replica.CAPEM() != string(must(os.ReadFile(filepath.Join(dir, pki.CAFile)))) || replica.Hash("", nil) != restarted.Hash("", nil) {
			t.Fatal("the replicas have different keys")
		}
	}
	var listing string
	for _, entry := range must(os.ReadDir(dir)) {
		listing += fmt.Sprintf("%s %o, ", entry.Name(), must(entry.Info()).Mode())
	}
	if listing != "ca.pem 644, keys.json 600, registry.pem 644, " {
		t.Errorf("the directory holds %s", listing)
	}
}

func TestLostKeysAreNeverReplaced(t *testing.T) {
	dir := t.TempDir()
	ca, path := must(pki.Open(dir, time.Now)).CAPEM(), filepath.Join(dir, pki.KeysFile)
	for content, says := range map[string]string{`{"format": 2, "ca": 1}`: "newer Kedge", `{"format": 1, "sec`: "damaged", "": "restore it"} {
		if check(t, os.WriteFile(path, []byte(content), 0o600)); content == "" {
			check(t, os.Remove(path))
		}
		if _, err := pki.Open(dir, time.Now); !strings.Contains(fmt.Sprint(err), says) {
			t.Errorf("got %v, want %q", err, says)
		}
	}
	if string(must(os.ReadFile(filepath.Join(dir, pki.CAFile)))) != ca {
		t.Error("the CA changed")
	}
}

func TestSecrets(t *testing.T) {
	keys, other := must(pki.Open(t.TempDir(), time.Now)), must(pki.Open(t.TempDir(), time.Now))
	secret := []byte("hunter22")
	sealed := keys.Encrypt(secret, "a/db")
	if !bytes.Equal(must(keys.Decrypt(sealed, "a/db")), secret) || bytes.Contains(sealed, secret) || bytes.Equal(sealed, keys.Encrypt(secret, "a/db")) {
		t.Errorf("it is sealed as %q", sealed)
	}
	refuse := func(_ []byte, err error) {
		t.Helper()
		if err == nil {
			t.Error("it was decrypted")
		}
	}
	refuse(keys.Decrypt(sealed, "b/db"))
	refuse(other.Decrypt(sealed, "a/db"))
	for i := range sealed {
		altered := bytes.Clone(sealed)
		altered[i] ^= 1
		refuse(keys.Decrypt(altered, "a/db"))
		refuse(keys.Decrypt(sealed[:i], "a/db"))
	}
	seen := map[string]bool{}
	for _, hash := range []string{
		keys.Hash("a", []byte("bc")), keys.Hash("ab", []byte("c")), other.Hash("a", []byte("bc")), pki.HashToken(pki.NewToken()), pki.HashToken(pki.NewToken()),
	} {
		if seen[hash] {
			t.Error("two hashes are equal")
		}
		seen[hash] = true
	}
}

// request asks for more than a machine may have.
func request(key crypto.Signer) string {
	template := &x509.CertificateRequest{Subject: pkix.Name{CommonName: "other", Organization: []string{"other"}}, DNSNames: []string{"kedge.test"}}
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE REQUEST", Bytes: must(x509.CreateCertificateRequest(rand.Reader, template, key))}))
}

func enrol(keys *pki.Keys) tls.Certificate {
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	block, _ := pem.Decode([]byte(must(keys.IssueMachine(request(key), pki.Machine{Account: "acme", UUID: "m-1"}))))
	return tls.Certificate{Certificate: [][]byte{block.Bytes}, PrivateKey: key, Leaf: must(x509.ParseCertificate(block.Bytes))}
}

func pool(keys *pki.Keys) *x509.CertPool {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(keys.CAPEM()))
	return roots
}

func TestMachineCertificate(t *testing.T) {
	keys := must(pki.Open(t.TempDir(), time.Now))
	leaf := enrol(keys).Leaf
	client := x509.VerifyOptions{Roots: pool(keys), KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}, CurrentTime: time.Now().Add(-14 * time.Hour)}
	must(leaf.Verify(client))
	if _, err := leaf.Verify(x509.VerifyOptions{Roots: pool(keys)}); err == nil || len(leaf.DNSNames) > 0 {
		t.Error("a machine could pose as the server")
	}
	if leaf.CheckSignatureFrom(keys.RegistrySigner().Certificate) == nil {
		t.Error("a machine could sign registry tokens")
	}
	forged, _ := pem.Decode([]byte(request(must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)))))
	forged.Bytes[len(forged.Bytes)-1] ^= 1
	for _, csr := range []string{"", keys.CAPEM(), string(pem.EncodeToMemory(forged)), request(must(ecdsa.GenerateKey(elliptic.P521(), rand.Reader)))} {
		if _, err := keys.IssueMachine(csr, pki.Machine{}); !errors.Is(err, pki.ErrBadCSR) {
			t.Errorf("got %v", err)
		}
	}
}

// serve answers with the protocol and the machine of each request.
func serve(t testing.TB, keys *pki.Keys, options pki.TLSOptions) string {
	options.Names, options.Log = []string{"kedge.test", "127.0.0.1"}, quiet
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	server := &http.Server{
		TLSConfig: must(keys.ServerTLS(options)), ErrorLog: slog.NewLogLogger(slog.DiscardHandler, 0),
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			machine, ok := pki.MachineOf(r.TLS)
			fmt.Fprintf(w, "%s {%s %s} %t", r.Proto, machine.Account, machine.UUID, ok)
		}),
	}
	go func() { _ = server.ServeTLS(listener, "", "") }()
	t.Cleanup(func() { server.Close() })
	return "https://" + listener.Addr().String()
}

func get(url string, config *tls.Config) string {
	transport := &http.Transport{TLSClientConfig: config, ForceAttemptHTTP2: true, DisableKeepAlives: true}
	response, err := (&http.Client{Transport: transport}).Get(url)
	if err != nil {
		return err.Error()
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	return string(body)
}

func client(roots *pki.Keys, now func() time.Time, certificate tls.Certificate, protocols ...string) *tls.Config {
	return &tls.Config{
		RootCAs: pool(roots), Time: now, NextProtos: protocols,
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &certificate, nil },
	}
}

func TestServerTLS(t *testing.T) {
	var clock clock
	keys, other := must(pki.Open(t.TempDir(), clock.now)), must(pki.Open(t.TempDir(), clock.now))
	url, machine := serve(t, keys, pki.TLSOptions{}), enrol(keys)
	expect := func(want string, certificate tls.Certificate, protocols ...string) {
		t.Helper()
		if got := get(url, client(keys, clock.now, certificate, protocols...)); !strings.HasPrefix(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	const refused = `Get "`
	expect("HTTP/1.1 {acme m-1} true", machine, protocol.AgentALPN)
	expect("HTTP/1.1 { } false", tls.Certificate{}, protocol.AgentALPN)
	expect("HTTP/2.0 { } false", machine)
	expect(refused, enrol(other), protocol.AgentALPN)

	clock.advance(pki.MachineLifetime + time.Hour) // long past the end of the server's first certificate
	expect(refused, machine, protocol.AgentALPN)
	expect("HTTP/1.1 {acme m-1} true", enrol(keys), protocol.AgentALPN)
}

func TestPublicCertificateIsForOthersAndIsReread(t *testing.T) {
	var clock clock
	keys, dir := must(pki.Open(t.TempDir(), clock.now)), t.TempDir()
	options := pki.TLSOptions{CertFile: filepath.Join(dir, "cert"), KeyFile: filepath.Join(dir, "key")}
	if _, err := keys.ServerTLS(options); err == nil {
		t.Error("missing files were accepted")
	}
	renew := func() *pki.Keys {
		issuer := must(pki.Open(t.TempDir(), time.Now))
		pair := must(must(issuer.ServerTLS(pki.TLSOptions{Names: []string{"127.0.0.1"}})).GetCertificate(nil))
		certificate := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: pair.Certificate[0]})
		check(t, os.WriteFile(options.CertFile, append([]byte("\ufeff"), certificate...), 0o600))
		check(t, os.WriteFile(options.KeyFile, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(pair.PrivateKey))}), 0o600))
		return issuer
	}
	issuer := renew()
	url := serve(t, keys, options)
	for _, change := range []func(){func() {}, func() { issuer = renew() }, func() { check(t, os.Remove(options.KeyFile)) }} {
		change()
		clock.advance(time.Minute)
		got := get(url, client(issuer, nil, tls.Certificate{})) + get(url, client(keys, nil, tls.Certificate{}, protocol.AgentALPN))
		if got != "HTTP/2.0 { } falseHTTP/1.1 { } false" {
			t.Error(got)
		}
	}
}

// BenchmarkAgentHandshake times both ends of a new connection and one request.
func BenchmarkAgentHandshake(b *testing.B) {
	keys := must(pki.Open(b.TempDir(), time.Now))
	url, config := serve(b, keys, pki.TLSOptions{}), client(keys, nil, enrol(keys), protocol.AgentALPN)
	for b.Loop() {
		if got := get(url, config); !strings.HasSuffix(got, "true") {
			b.Fatal(got)
		}
	}
}
