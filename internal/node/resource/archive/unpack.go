package archive

import (
	"archive/tar"
	"archive/zip"
	"bufio"
	"bytes"
	"compress/bzip2"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/ulikunitz/xz"
)

// unpack reads a download into the builder. A tarball is known by its bytes. A zip must also
// be asked for, by its name or by stripComponents, since a jar or a wheel is one too.
func (b *builder) unpack(download *os.File, name string) error {
	contents := b.index
	size, err := download.Seek(0, io.SeekEnd)
	if err != nil {
		return err
	}
	raw := func() *bufio.Reader { return bufio.NewReader(io.NewSectionReader(download, 0, size)) }
	name = strings.ToLower(name)
	namedArchive, _ := regexp.MatchString(`\.(zip|tar|tar\.\w+|tgz|tbz2?|txz|tzst)$`, name)
	stream, err := decompress(raw())
	switch {
	case err == nil && isTar(stream):
		err = b.readTar(tar.NewReader(stream))
	case !namedArchive && contents.Strip == 0:
		// A file stays compressed if its path says so, or if nothing says that it is only packed for the journey.
		if namesCompressed(contents.Path) || !namesCompressed(name) && (err != nil || !isProgram(stream)) {
			stream, err = raw(), nil
		}
		if err == nil {
			err = b.addSingle(stream)
		}
	case startsWith(raw(), 0, "PK"):
		err = b.readZip(download, size)
	case err == nil:
		err = errors.New("it is neither a zip nor a tarball that is plain or packed with gzip, bzip2 or xz")
	}
	if err == nil && len(contents.Entries) == 0 {
		err = fmt.Errorf("it has nothing in it once %d components are stripped", contents.Strip)
	}
	return err
}

func namesCompressed(name string) bool {
	return slices.Contains([]string{".gz", ".bz2", ".xz", ".zst"}, strings.ToLower(path.Ext(name)))
}

func isProgram(stream *bufio.Reader) bool {
	return startsWith(stream, 0, "\x7fELF") || startsWith(stream, 0, "#!")
}

// isTar knows the oldest format, which has no mark, by the checksum of its first header.
func isTar(stream *bufio.Reader) bool {
	const headerSize, magicOffset = 512, 257
	head, _ := stream.Peek(headerSize)
	_, err := tar.NewReader(bytes.NewReader(head)).Next()
	return err == nil || startsWith(stream, magicOffset, "ustar")
}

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
	case startsWith(raw, 0, "\x28\xb5\x2f\xfd"):
		err = errors.New("it is packed with zstd; use gzip, bzip2 or xz")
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
			err = b.add(member{name: header.Name, target: header.Linkname, mode: header.FileInfo().Mode(), size: header.Size, modified: header.ModTime}, archive)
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
	for _, packed := range archive.File {
		if err := b.readZipMember(packed); err != nil {
			return err
		}
	}
	return nil
}

func (b *builder) readZipMember(packed *zip.File) error {
	source, err := packed.Open()
	if err != nil {
		return fmt.Errorf("%q: %w", packed.Name, err)
	}
	defer source.Close()
	m := zipMember(packed.FileHeader)
	if m.mode&fs.ModeSymlink != 0 {
		target, err := io.ReadAll(io.LimitReader(source, maxPath+1))
		if err != nil {
			return fmt.Errorf("%q: %w", packed.Name, err)
		}
		m.target = string(target)
	}
	return b.add(m, source)
}

func zipMember(header zip.FileHeader) member {
	const unix, macOS = 3, 19
	m := member{name: header.Name, mode: header.Mode(), size: int64(min(header.UncompressedSize64, maxBytes+1)), modified: header.Modified}
	if creator := header.CreatorVersion >> 8; creator == unix || creator == macOS {
		return m
	}
	// In some Asian code pages, a backslash is also the second byte of a letter.
	if utf8.ValidString(m.name) || !strings.Contains(m.name, "/") {
		m.name = strings.ReplaceAll(m.name, `\`, "/")
	}
	// Other systems record no permissions.
	if m.mode = m.mode.Type(); strings.HasSuffix(m.name, "/") {
		m.mode = fs.ModeDir
	}
	return m
}
