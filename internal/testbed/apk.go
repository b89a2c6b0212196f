//go:build system

package testbed

import (
	"archive/tar"
	"bytes"
	"cmp"
	"compress/gzip"
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha1"
	"crypto/sha256"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"

	"golang.org/x/tools/txtar"
)

// ApkDir is the offline apk repository of an Alpine machine. Its key is /etc/apk/keys/testbed.rsa.pub.
const ApkDir = "/opt/apks"

// recordingApk runs the real program, and notes its arguments, its output and how it changed the database.
const recordingApk = `#!/bin/sh
call=/recording/$(printf %03d "$(ls /recording | wc -l)"); mkdir "$call"
cp /etc/apk/world /lib/apk/db/installed "$call/"
echo "$*" >"$call/args"
apk.real "$@" >"$call/stdout" 2>"$call/stderr"; status=$?
cat "$call/stdout"; cat "$call/stderr" >&2
[ $status = 0 ] || echo $status >"$call/status"
[ -s "$call/stdout" ] || rm "$call/stdout"
[ -s "$call/stderr" ] || rm "$call/stderr"
for file in /etc/apk/world /lib/apk/db/installed; do
	if cmp -s $file "$call/${file##*/}"; then rm "$call/${file##*/}"; else cp $file "$call/"; fi
done
exit $status
`

// replayingApk answers as the real program did, as long as it gets the same calls in the same order.
const replayingApk = `#!/bin/sh
cd "/recording/$(ls /recording | head -1)"
[ "$*" = "$(cat args)" ] || { echo "the recording has 'apk $(cat args)' next, not 'apk $*'" >&2; exit 99; }
[ ! -e world ] || cp world /etc/apk/
[ ! -e installed ] || cp installed /lib/apk/db/
[ ! -e stdout ] || cat stdout
[ ! -e stderr ] || cat stderr >&2
status=$(cat status 2>/dev/null)
rm -r "$PWD"
exit "${status:-0}"
`

// Alpine is OpenRC with apk and a repository of packages, whose Fields are lines of .PKGINFO and whose
// Files are ignored. Debian has no apk: a static one on PATH is used, and otherwise the recording is
// replayed. With a real one and KEDGE_RECORD_APK=1, the recording is written anew.
func Alpine(t T, recording string, packages ...Package) *Machine {
	t.Helper()
	m := OpenRC(t)
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	m.check(err)
	public, err := x509.MarshalPKIXPublicKey(&key.PublicKey)
	m.check(err)
	m.Write("/etc/apk/keys/testbed.rsa.pub", string(pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: public})))
	m.Run(`mkdir -p /recording /lib/apk/db /var/cache/apk; touch /etc/apk/world /lib/apk/db/installed
		echo "$1" >/etc/apk/repositories; echo x86_64 >/etc/apk/arch`, ApkDir)

	path, err := exec.LookPath("apk")
	if err != nil {
		m.replayApk(recording)
		return m
	}
	program, err := os.ReadFile(path)
	m.check(err)
	m.installProgram("apk.real", program)
	m.Write("/usr/local/bin/apk", recordingApk)
	m.addApks(key, packages)
	if os.Getenv("KEDGE_RECORD_APK") != "" {
		t.Cleanup(func() {
			text := m.Run(`echo "Recorded from $(apk.real --version)"; cd /recording; for file in */*; do echo "-- $file --"; cat $file; done; echo .`)
			m.check(os.WriteFile(recording, []byte(strings.TrimSuffix(text, ".")), 0o644))
		})
	}
	return m
}

func (m *Machine) replayApk(recording string) {
	m.t.Helper()
	archive, err := txtar.ParseFile(recording)
	m.check(err)
	calls, err := txtar.FS(archive)
	m.check(err)
	m.Copy("/recording", calls)
	m.Write("/usr/local/bin/apk", replayingApk)
	m.t.Cleanup(func() { m.Run("! grep -r '' /recording/*/args") }) // every recorded call was made
}

// addApks writes packages in apk's version 2 format: gzip streams of a signature, the metadata and the files.
func (m *Machine) addApks(key *rsa.PrivateKey, packages []Package) {
	m.t.Helper()
	const dir = ApkDir + "/x86_64/"
	signed := func(stream []byte) []byte {
		sum := sha1.Sum(stream)
		signature, err := rsa.SignPKCS1v15(nil, key, crypto.SHA1, sum[:])
		m.check(err)
		return append(m.apkStream(".SIGN.RSA.testbed.rsa.pub", string(signature)), stream...)
	}
	for _, p := range packages {
		version := cmp.Or(p.Version, "1.0-r0")
		data := m.apkStream(p.Name+".txt", version)
		info := fmt.Sprintf("pkgname = %s\npkgver = %s\narch = x86_64\nsize = 4096\ndatahash = %x\n%s\n",
			p.Name, version, sha256.Sum256(data), strings.Join(p.Fields, "\n"))
		control := []string{".PKGINFO", info}
		if p.PostInstall != "" {
			script := "#!/bin/sh\n" + p.PostInstall + "\n"
			control = append(control, ".post-install", script, ".post-upgrade", script)
		}
		m.Write(dir+p.Name+"-"+version+".apk", string(signed(m.apkStream(control...)))+string(data))
	}
	m.Run(`apk.real index -o "$1/APKINDEX.tar.gz" "$1"/*.apk`, dir)
	m.Write(dir+"APKINDEX.tar.gz", string(signed([]byte(m.Read(dir+"APKINDEX.tar.gz")))))
}

// apkStream packs pairs of name and content. The archive has no end marker, as the next stream continues it.
func (m *Machine) apkStream(pairs ...string) []byte {
	var stream bytes.Buffer
	compressor := gzip.NewWriter(&stream)
	archive := tar.NewWriter(compressor)
	for i := 0; i < len(pairs); i += 2 {
		header := &tar.Header{Name: pairs[i], Mode: 0o755, Size: int64(len(pairs[i+1]))}
		if header.Name[0] != '.' {
			header.PAXRecords = map[string]string{"APK-TOOLS.checksum.SHA1": fmt.Sprintf("%x", sha1.Sum([]byte(pairs[i+1])))}
		}
		m.check(archive.WriteHeader(header))
		_, err := archive.Write([]byte(pairs[i+1]))
		m.check(err)
	}
	m.check(errors.Join(archive.Flush(), compressor.Close()))
	return stream.Bytes()
}
