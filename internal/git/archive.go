package git

import (
	"archive/tar"
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// What a commit may refer to without holding it.
var (
	ErrSubmodule  = errors.New("a submodule")
	ErrLFSPointer = errors.New("a Git LFS pointer")
)

var errNotWhole = errors.New("it is not a whole commit id")

// OnExternal is called for an entry whose content is not in its commit. The entry is left out, unless it returns an
// error. what wraps ErrSubmodule or ErrLFSPointer.
type OnExternal func(name string, what error) error

// reading is what to do with the entries of a commit.
type reading struct {
	// attributes override the commit's own, for every file.
	attributes string
	external   OnExternal
	visit      func(*tar.Header, io.Reader) error
}

func refuseExternal(name string, what error) error {
	if errors.Is(what, ErrSubmodule) {
		return fmt.Errorf("%q is %w, whose files are not in the commit: commit them, or mark it export-ignore", name, ErrSubmodule)
	}
	return fmt.Errorf("%q is %w, whose content is not in the commit: commit it, or mark it export-ignore", name, what)
}

const (
	lfsSignature  = "version https://git-lfs.github.com/spec/"
	maxLFSPointer = 1024
)

// Archive passes each entry of the tar archive of a commit to visit, and returns the files that
// export-ignore left out. Nothing is substituted in them. A checkout opened at a subdirectory gives only
// that directory, which is empty if the commit does not have it.
func (r *Repo) Archive(ctx context.Context, commit string, visit func(*tar.Header, io.Reader) error) ([]string, error) {
	omitted, err := r.archive(ctx, commit, reading{attributes: "-export-subst", external: refuseExternal, visit: visit})
	if err != nil {
		return nil, fmt.Errorf("cannot archive %.12s: %w", commit, err)
	}
	return omitted, nil
}

func (r *Repo) archive(ctx context.Context, commit string, how reading) ([]string, error) {
	if !IsWholeID(commit) {
		return nil, errNotWhole
	}
	operands := []string{commit, "--"}
	if r.prefix != "" {
		operands = append(operands, r.prefix)
	}
	unseen, err := r.listFiles(ctx, operands)
	if err != nil || len(unseen) == 0 {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "kedge-git-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	archive, err := r.archiveCommand(ctx, dir, how.attributes, operands)
	if err != nil {
		return nil, err
	}
	reader, writer := io.Pipe()
	done := make(chan struct{})
	go func() {
		defer close(done)
		writer.CloseWithError(archive.run(ctx, writer))
	}()
	err = r.readArchive(reader, unseen, how)
	reader.Close()
	<-done
	return slices.Sorted(maps.Keys(unseen)), err
}

// listFiles maps the path of each file, link and submodule to the commit of a submodule, or else to "".
func (r *Repo) listFiles(ctx context.Context, operands []string) (map[string]string, error) {
	text, err := r.command(append([]string{"ls-tree", "-r", "-z", "--full-tree"}, operands...)...).output(ctx)
	files := map[string]string{}
	for entry := range strings.SplitSeq(text, "\x00") {
		if mode, path, ok := strings.Cut(entry, "\t"); ok {
			_, commit, _ := strings.Cut(mode, "160000 commit ")
			files[strings.TrimPrefix(path, r.prefix)] = commit
		}
	}
	return files, err
}

// archiveCommand borrows the objects for an empty repository in dir, so that no filter or attribute of
// the real one has a say.
func (r *Repo) archiveCommand(ctx context.Context, dir, attributes string, operands []string) (command, error) {
	text, err := r.command("rev-parse", "--show-object-format", "--git-path", "objects").output(ctx)
	if err != nil {
		return command{}, err
	}
	format, objects, _ := strings.Cut(text, "\n")
	empty := Repo{gitDir: dir}
	if err := empty.command("init", "--quiet", "--bare", "--template=", "--object-format="+format).run(ctx, nil); err != nil {
		return command{}, err
	}
	archive := empty.command(append([]string{"archive", "--format=tar"}, operands...)...)
	archive.env, archive.timeout = []string{"GIT_OBJECT_DIRECTORY=" + objects}, fetchTimeout
	if err := os.Mkdir(filepath.Join(dir, "info"), 0o700); err != nil {
		return command{}, err
	}
	return archive, os.WriteFile(filepath.Join(dir, "info", "attributes"), []byte("* "+attributes+"\n"), 0o600)
}

// readArchive visits the entries of stream and deletes each from unseen.
func (r *Repo) readArchive(stream io.Reader, unseen map[string]string, how reading) error {
	archive := tar.NewReader(stream)
	content := bufio.NewReader(archive)
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			_, err = io.Copy(io.Discard, stream) // ends with git's verdict
			return err
		} else if err != nil {
			return err
		}
		name, inside := strings.CutPrefix(header.Name, r.prefix)
		if header.Typeflag == tar.TypeXGlobalHeader || !inside || name == "" {
			continue
		}
		header.Name = strings.TrimSuffix(name, "/")
		submodule := unseen[header.Name]
		delete(unseen, header.Name)
		content.Reset(archive)
		switch {
		case submodule != "":
			err = how.external(header.Name, fmt.Errorf("%w at %s", ErrSubmodule, submodule))
		case isLFSPointer(content, header.Size):
			err = how.external(header.Name, ErrLFSPointer)
		default:
			err = how.visit(header, content)
		}
		if err != nil {
			return err
		}
	}
}

func isLFSPointer(content *bufio.Reader, size int64) bool {
	if size >= maxLFSPointer {
		return false
	}
	start, _ := content.Peek(int(size)) // the visit meets the same error
	return bytes.HasPrefix(start, []byte(lfsSignature)) && bytes.Contains(start, []byte("\noid sha256:"))
}
