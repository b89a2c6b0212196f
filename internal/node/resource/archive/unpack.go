package archive

import (
	"archive/tar"
	"archive/zip"
	"bufio"
	"bytes"
	"compress/bzip2"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"regexp"
	"strings"

	"github.com/ulikunitz/xz"
)

// unpack reads a download into blob and contents. A tarball is known by its bytes. A zip must also
// be asked for, by its name or by stripComponents, since a jar or a wheel is one too.
func unpack(ctx context.Context, download *os.File, name string, blob io.Writer, contents *index) error {
	size, err := download.Seek(0, io.SeekEnd)
	if err != nil {
		return err
	}
	raw := func() *bufio.Reader { return bufio.NewReader(io.NewSectionReader(download, 0, size)) }
	buffered := bufio.NewWriterSize(blob, 1<<16)
	b := &builder{blob: buffered, index: contents, at: map[string]int{}, stopped: func() error { return context.Cause(ctx) }}
	name = strings.ToLower(name)
	namedArchive, _ := regexp.MatchString(`\.(zip|tar|tar\.\w+|tgz|tbz2?|txz)$`, name)
	stream, err := decompress(raw())
	switch {
	case err == nil && startsWith(stream, tarMagicOffset, "ustar"):
		err = b.readTar(tar.NewReader(stream))
	case !namedArchive && contents.Strip == 0:
		contents.Single = true
		source, mode := raw(), fs.FileMode(0o644)
		if startsWith(source, 0, "\x7fELF") || startsWith(source, 0, "#!") {
			mode = 0o755
		}
		err = b.addFile(path.Base(contents.Path), mode, size, source)
	case startsWith(raw(), 0, "PK"):
		err = b.readZip(download, size)
	case err == nil:
		err = errors.New("it is neither a zip nor a tarball that is plain or packed with gzip, bzip2 or xz")
	}
	if err == nil && len(contents.Entries) == 0 {
		err = fmt.Errorf("it has nothing in it once %d components are stripped", contents.Strip)
	}
	return errors.Join(err, buffered.Flush())
}

const tarMagicOffset = 257

func startsWith(stream *bufio.Reader, offset int, magic string) bool {
	head, _ := stream.Peek(offset + len(magic))
	return len(head) > offset && bytes.Equal(head[offset:], []byte(magic))
}

func decompress(raw *bufio.Reader) (*bufio.Reader, error) {
	var stream io.Reader = raw
	var err error
	switch {
	case startsWith(raw, 0, "\x1f\x8b"):
		stream, err = gzip.NewReader(raw)
	case startsWith(raw, 0, "BZh"):
		stream = bzip2.NewReader(raw)
	case startsWith(raw, 0, "\xfd7zXZ"):
		stream, err = xz.NewReader(raw)
	}
	return bufio.NewReader(stream), err
}

func (b *builder) readTar(archive *tar.Reader) error {
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		switch header.Typeflag {
		case tar.TypeXGlobalHeader:
		case tar.TypeLink:
			err = b.addHardLink(header.Name, header.Linkname)
		default:
			err = b.add(header.Name, header.FileInfo().Mode(), header.Size, header.Linkname, archive)
		}
		if err != nil {
			return err
		}
	}
}

func (b *builder) readZip(download io.ReaderAt, size int64) error {
	archive, err := zip.NewReader(download, size)
	if err != nil {
		return err
	}
	for _, member := range archive.File {
		if err := b.readZipMember(member); err != nil {
			return err
		}
	}
	return nil
}

func (b *builder) readZipMember(member *zip.File) error {
	source, err := member.Open()
	if err != nil {
		return fmt.Errorf("%q: %w", member.Name, err)
	}
	defer source.Close()
	var target []byte
	if member.Mode()&fs.ModeSymlink != 0 {
		if target, err = io.ReadAll(io.LimitReader(source, maxPath+1)); err != nil {
			return fmt.Errorf("%q: %w", member.Name, err)
		}
	}
	return b.add(member.Name, member.Mode(), int64(min(member.UncompressedSize64, maxBytes+1)), string(target), source)
}
