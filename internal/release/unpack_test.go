package release_test

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"testing/fstest"

	"kedge/internal/release"
)

// plainTar makes an archive from "dir/", "link -> target" and "file"; a file holds its own name.
func plainTar(entries ...string) []byte {
	var out bytes.Buffer
	archive := tar.NewWriter(&out)
	for _, entry := range entries {
		header := &tar.Header{Name: entry, Typeflag: tar.TypeReg, Mode: 0o6666, Uid: 1000, Size: int64(len(entry))}
		if name, target, ok := strings.Cut(entry, " -> "); ok {
			header = &tar.Header{Name: name, Typeflag: tar.TypeSymlink, Linkname: target}
		} else if strings.HasSuffix(entry, "/") {
			header = &tar.Header{Name: entry, Typeflag: tar.TypeDir}
		}
		_ = archive.WriteHeader(header)
		_, _ = archive.Write([]byte(entry)[:header.Size])
	}
	_ = archive.Close()
	return out.Bytes()
}

func compressed(data []byte) []byte {
	var out bytes.Buffer
	compressor, _ := gzip.NewWriterLevel(&out, gzip.BestSpeed)
	_, _ = compressor.Write(data)
	_ = compressor.Close()
	return out.Bytes()
}

func tarball(entries ...string) []byte { return compressed(plainTar(entries...)) }

func headerOnly(header tar.Header) []byte {
	var out bytes.Buffer
	_ = tar.NewWriter(&out).WriteHeader(&header)
	return compressed(out.Bytes())
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// describe maps each path to its mode and to what reading it, through any link, gives.
func describe(t *testing.T, tree fs.FS) map[string]string {
	t.Helper()
	found := map[string]string{}
	check(t, fs.WalkDir(tree, ".", func(path string, _ fs.DirEntry, err error) error {
		if err != nil || path == "." {
			return err
		}
		info, err := fs.Lstat(tree, path)
		check(t, err)
		data, _ := fs.ReadFile(tree, path)
		found[path] = fmt.Sprintf("%s %s", info.Mode(), data)
		return nil
	}))
	return found
}

func TestUnpackAndOpenAgree(t *testing.T) {
	defer syscall.Umask(syscall.Umask(0o077))
	long := strings.Repeat("é", 120)
	data := tarball("z", "a/", "a/"+long, "a/up -> ..", "b -> a/up/z", "dangling -> a/no/../z", "notdir -> z/", "dot -> z/.")
	dir := filepath.Join(t.TempDir(), "releases", "v1")
	check(t, os.MkdirAll(dir+".partial/leftover", 0o700))
	check(t, release.Unpack(bytes.NewReader(data), release.Digest(data), dir))
	tree, err := release.Open(data)
	check(t, err)
	want := map[string]string{
		"z": "-rw-r--r-- z", "a": "drwxr-xr-x ", "a/" + long: "-rw-r--r-- a/" + long, "a/up": "Lrwxrwxrwx ", "b": "Lrwxrwxrwx z",
		"dangling": "Lrwxrwxrwx ", "notdir": "Lrwxrwxrwx ", "dot": "Lrwxrwxrwx ",
	}
	for _, tree := range []fs.FS{os.DirFS(dir), tree} {
		if got := describe(t, tree); !maps.Equal(got, want) {
			t.Errorf("%T holds %q", tree, got)
		}
	}
	if err := release.Unpack(bytes.NewReader(data), release.Digest(data), dir); !errors.Is(err, fs.ErrExist) {
		t.Errorf("unpacking over it gave %v", err)
	}
}

func TestTreeIsAFileSystem(t *testing.T) {
	tree, err := release.Open(tarball("b/", "b/z", "b/c/", "b/c/d", "b.x", "a", "link -> b/c/d"))
	check(t, err)
	check(t, fstest.TestFS(tree, "a", "b.x", "b/c/d", "link"))
}

func TestBadTarballsWriteNothing(t *testing.T) {
	crowd := make([]string, release.MaxEntries+1)
	for i := range crowd {
		crowd[i] = fmt.Sprint(i, "/")
	}
	good := tarball("a")
	for _, test := range []struct {
		says string
		data []byte
	}{
		{"not a plain relative path", tarball("ok", "../escape")},
		{"not a plain relative path", tarball("/escape")},
		{"not a plain relative path", tarball("a/", "a/../../escape")},
		{"appears twice", tarball("a -> b", "a")},
		{"not in a directory", tarball("a -> ..", "a/escape")},
		{"leads out of the release", tarball("a -> /etc/passwd")},
		{"leads out of the release", tarball("a -> ../escape")},
		{"leads out of the release", tarball("a -> no/../../escape")},
		{"leads out of the release", tarball("a -> d/up/..", "d/", "d/up -> ..")},
		{"too many links", tarball("a -> b", "b -> a")},
		{"not a file, a directory or", headerOnly(tar.Header{Name: "a", Typeflag: tar.TypeLink, Linkname: "../escape"})},
		{"not a file, a directory or", headerOnly(tar.Header{Name: "a", Typeflag: tar.TypeChar})},
		{"limit of 256 MiB", headerOnly(tar.Header{Name: "a", Size: release.MaxContentBytes + 1})},
		{"limit of 255 bytes", tarball(strings.Repeat("a", 256))},
		{"limit of 1024 bytes", tarball("a -> " + strings.Repeat("a/", 600))},
		{"limit of 50000", tarball(crowd...)},
		{"unexpected EOF", good[:len(good)-4]},
		{"not a tar.gz", []byte("<html>Sign in</html>")},
	} {
		parent := t.TempDir()
		_, openErr := release.Open(test.data)
		for _, err := range []error{openErr, release.Unpack(bytes.NewReader(test.data), release.Digest(test.data), filepath.Join(parent, "releases", "v1"))} {
			if err == nil || !strings.Contains(err.Error(), test.says) {
				t.Errorf("got %v, want %q", err, test.says)
			}
		}
		if made, _ := os.ReadDir(parent); len(made) > 0 {
			t.Errorf("%s: %v was written", test.says, made)
		}
	}
}

func TestWrongDigestOrSizeWritesNothing(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "releases", "v1")
	if err := release.Unpack(bytes.NewReader(tarball("a")), release.Digest(tarball("b")), dir); !errors.Is(err, release.ErrDigest) {
		t.Errorf("got %v", err)
	}
	if err := release.Unpack(bytes.NewReader(make([]byte, release.MaxTarballBytes+1)), "", dir); !strings.Contains(fmt.Sprint(err), "limit of 64 MiB") {
		t.Errorf("got %v", err)
	}
	if _, err := os.Stat(filepath.Dir(dir)); err == nil {
		t.Error("something was written")
	}
}

// checkUnpack requires that a tarball is refused by both readers, or gives the same files on disk, in
// memory and after packing again, with no link that the kernel follows out of the release.
func checkUnpack(t *testing.T, data []byte) {
	parent, err := filepath.EvalSymlinks(t.TempDir())
	check(t, err)
	dir := filepath.Join(parent, "v1")
	unpackErr := release.Unpack(bytes.NewReader(data), release.Digest(data), dir)
	tree, err := release.Open(data)
	made, _ := os.ReadDir(parent)
	if err != nil && unpackErr != nil && len(made) == 0 {
		return
	} else if err != nil || unpackErr != nil || len(made) != 1 {
		t.Fatalf("Open: %v; Unpack: %v, making %v", err, unpackErr, made)
	}
	packed, err := release.Pack(tree)
	check(t, err)
	again, err := release.Open(packed)
	check(t, err)
	onDisk := describe(t, os.DirFS(dir))
	if !maps.Equal(onDisk, describe(t, tree)) || !maps.Equal(onDisk, describe(t, again)) {
		t.Fatalf("on disk %q, in memory %q", onDisk, describe(t, tree))
	}
	for path := range onDisk {
		if end, err := filepath.EvalSymlinks(filepath.Join(dir, path)); err == nil && !strings.HasPrefix(end+"/", dir+"/") {
			t.Fatalf("%s leads to %s", path, end)
		}
	}
}

func FuzzUnpackBytes(f *testing.F) {
	f.Add(plainTar("a/", "a/b", "c -> a/b", strings.Repeat("long", 40)))
	f.Fuzz(func(t *testing.T, data []byte) { checkUnpack(t, compressed(data)) })
}

// FuzzUnpackPaths gets past the checksums of tar, to try names and links.
func FuzzUnpackPaths(f *testing.F) {
	f.Add("a/,a/b,a/u -> ..,c -> a/u/a/../a/b,d -> x/../a/u,e -> a/b/..")
	f.Fuzz(func(t *testing.T, entries string) { checkUnpack(t, tarball(strings.Split(entries, ",")...)) })
}
