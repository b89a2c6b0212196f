package archive

import (
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/tls"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"syscall"
	"time"

	"kedge/internal/manifest"
)

const (
	// maxBytes bounds a download, and what it unpacks to.
	maxBytes = 8 << 30
	// maxSilence is how long a server may send nothing.
	maxSilence   = time.Minute
	maxFetch     = time.Hour
	maxRedirects = 10
)

// fetch brings the declared version into the store.
func (p provider) fetch(ctx context.Context, r *manifest.Resource, store store) (*index, error) {
	wanted := sourceOf(r)
	contents := &index{Path: wanted.Path, version: wanted.version}
	if r.Ref.Type == manifest.TypeCheckout {
		return contents, p.export(ctx, r, store, contents)
	}
	return contents, p.fetchArchive(ctx, r, store, contents)
}

// fetchArchive downloads, checks and unpacks.
func (p provider) fetchArchive(ctx context.Context, r *manifest.Resource, store store, contents *index) error {
	archive := r.Desired.(*manifest.Archive)
	source, err := url.Parse(archive.URL)
	if err != nil {
		return fmt.Errorf("cannot read url: %w", discreet(errors.Unwrap(err), r.Sensitive))
	}
	// The rest of the address may hold a token. A secret may be any part of it, and a part escapes redaction.
	name := source.Host + source.Path
	if r.Sensitive {
		name = "its url"
	}
	if err := store.prepare(contents); err != nil {
		return fmt.Errorf("cannot fetch %s: %w", name, err)
	}
	download, err := scratch(store.path("download"))
	if err == nil {
		defer download.Close()
		err = p.download(ctx, source, archive.SHA256, r.Sensitive, download)
	}
	if err != nil {
		return fmt.Errorf("cannot fetch %s: %w", name, err)
	}
	if err := store.fill(ctx, contents, func(b *builder) error { return b.unpack(download, source.Path) }); err != nil {
		return fmt.Errorf("cannot unpack %s: %w", name, err)
	}
	return nil
}

// scratch opens a file that is gone once it is closed.
func scratch(name string) (*os.File, error) {
	file, err := os.Create(name)
	if err != nil {
		return nil, err
	}
	return file, os.Remove(name)
}

func (p provider) download(ctx context.Context, source *url.URL, want string, sensitive bool, to io.Writer) error {
	ctx, stop := context.WithTimeoutCause(ctx, maxFetch, fmt.Errorf("it took more than %s", maxFetch))
	defer stop()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	silence := time.AfterFunc(maxSilence, func() { cancel(fmt.Errorf("the server sent nothing for %s", maxSilence)) })
	defer silence.Stop()
	body, err := p.open(ctx, source)
	if err != nil {
		return cmp.Or(context.Cause(ctx), discreet(err, sensitive))
	}
	defer body.Close()
	hash := sha256.New()
	size, err := io.Copy(io.MultiWriter(to, hash, heartbeat{silence}), io.LimitReader(body, maxBytes+1))
	switch got := hex.EncodeToString(hash.Sum(nil)); {
	case err != nil:
		return cmp.Or(context.Cause(ctx), discreet(err, sensitive))
	case size > maxBytes:
		return fmt.Errorf("it is larger than %d GiB", maxBytes>>30)
	case !strings.EqualFold(got, want):
		return fmt.Errorf("its sha256 is %s, not %s", got, want)
	}
	return nil
}

// heartbeat puts off a timer whenever bytes arrive.
type heartbeat struct{ timer *time.Timer }

func (h heartbeat) Write(p []byte) (int, error) {
	h.timer.Reset(maxSilence)
	return len(p), nil
}

func (p provider) open(ctx context.Context, source *url.URL) (io.ReadCloser, error) {
	if source.Scheme == "file" {
		return p.Host.OpenFile(source.Path)
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, source.String(), nil)
	if err != nil {
		return nil, err
	}
	// The checksum is of the bytes as they are published, so the client must not decompress them.
	client := http.Client{Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, DisableCompression: true, DisableKeepAlives: true}}
	client.CheckRedirect = checkRedirect
	response, err := client.Do(request)
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	if response.StatusCode != http.StatusOK {
		response.Body.Close()
		return nil, plainError(fmt.Sprint("the server answered ", response.StatusCode, " ", http.StatusText(response.StatusCode)))
	}
	return response.Body, nil
}

func checkRedirect(next *http.Request, earlier []*http.Request) error {
	if len(earlier) >= maxRedirects {
		return plainError("the server redirects without end")
	}
	// It would hand the address, with its token, to another server.
	next.Header.Del("Referer")
	return nil
}

// plainError quotes nothing of an address.
type plainError string

func (e plainError) Error() string { return string(e) }

// discreet cuts the error of a sensitive download down to its cause, as the rest names hosts and paths.
func discreet(err error, sensitive bool) error {
	if _, plain := errors.AsType[plainError](err); plain || !sensitive || errors.Is(err, io.ErrUnexpectedEOF) {
		return err
	}
	if _, is := errors.AsType[*net.DNSError](err); is {
		return plainError("the name of its host cannot be resolved")
	}
	if _, is := errors.AsType[*tls.CertificateVerificationError](err); is {
		return plainError("the server's certificate is not trusted for that host")
	}
	if errno, is := errors.AsType[syscall.Errno](err); is {
		return errno
	}
	return plainError("the cause is hidden, as the resource is sensitive")
}
