package registry

import (
	"bytes"
	"context"
	"crypto/hmac"
	"encoding/json"
	"errors"
	"log/slog"
	"net/http"
	"strconv"
	"strings"
	"time"

	oci "github.com/opencontainers/image-spec/specs-go/v1"

	"kedge/internal/protocol"
	"kedge/internal/server/pki"
)

// Store is the database, as the embedded registry sees it.
type Store interface {
	// Pullable reports whether the account has a release with this digest that is not yanked.
	// It is asked on every pull, so it must be cheap.
	Pullable(ctx context.Context, account, digest string) (bool, error)
	// Tarball returns the bytes of a release. They are cached, and never changed.
	Tarball(ctx context.Context, account, digest string) ([]byte, error)
}

// Embedded is a read-only registry over the releases in a Store, and the http.Handler for /v2/.
// Each account is one repository. A token opens one release, on any replica.
type Embedded struct {
	store Store
	keys  *pki.Keys
	now   func() time.Time
	log   *slog.Logger
	cache *cache
}

// NewEmbedded returns the registry of the releases in store.
func NewEmbedded(store Store, keys *pki.Keys, now func() time.Time, log *slog.Logger) *Embedded {
	return &Embedded{store: store, keys: keys, now: now, log: log, cache: &cache{store: store}}
}

// Publish has nothing to do: a release is available as soon as the store has it.
func (*Embedded) Publish(context.Context, string, []byte) error { return nil }

// Pull implements Registry.
func (e *Embedded) Pull(account, digest string, notAfter time.Time) (protocol.Pull, error) {
	claims := strconv.FormatInt(expiry(e.now(), notAfter), 10) + "." + digest + "." + account
	return protocol.Pull{URL: blobPath(account, digest), Token: e.sign(claims) + "." + claims}, nil
}

func (e *Embedded) sign(claims string) string { return e.keys.Hash("pull token", []byte(claims)) }

// grant is what a token opens.
type grant struct{ account, digest string }

// authorize takes the token as a bearer token or, from tools such as skopeo, as the password of any user.
func (e *Embedded) authorize(r *http.Request) (grant, error) {
	_, token, basic := r.BasicAuth()
	if !basic {
		_, token, _ = strings.Cut(r.Header.Get("Authorization"), " ")
	}
	signature, claims, _ := strings.Cut(token, ".")
	if !hmac.Equal([]byte(signature), []byte(e.sign(claims))) {
		return grant{}, errors.New("the request has no valid pull token")
	}
	fields := strings.SplitN(claims, ".", 3)
	if end, _ := strconv.ParseInt(fields[0], 10, 64); e.now().Unix() >= end {
		return grant{}, errors.New("the pull token has expired")
	}
	return grant{account: fields[2], digest: fields[1]}, nil
}

func (e *Embedded) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Docker-Distribution-API-Version", "registry/2.0")
	if r.Method != http.MethodGet && r.Method != http.MethodHead {
		w.Header().Set("Allow", "GET, HEAD")
		refuse(w, http.StatusMethodNotAllowed, "UNSUPPORTED", "this registry is read-only: releases are built from git")
		return
	}
	granted, err := e.authorize(r)
	if err != nil {
		w.Header().Set("WWW-Authenticate", `Basic realm="kedge"`)
		refuse(w, http.StatusUnauthorized, "UNAUTHORIZED", err.Error())
		return
	}
	if strings.TrimSuffix(r.URL.Path, "/") == "/v2" {
		return
	}
	object, inRepository := strings.CutPrefix(r.URL.Path, "/v2/"+granted.account+"/")
	if !inRepository {
		refuse(w, http.StatusNotFound, "NAME_UNKNOWN", "the pull token is for another repository")
		return
	}
	if err := e.serve(w, r, granted, object); err != nil && r.Context().Err() == nil {
		e.log.Error("cannot serve a release", "digest", granted.digest, "error", err)
		w.Header().Set("Retry-After", "5")
		refuse(w, http.StatusServiceUnavailable, "UNAVAILABLE", "cannot read the release: see the server's log")
	}
}

// serve answers for an object in the granted repository, unless the store fails.
func (e *Embedded) serve(w http.ResponseWriter, r *http.Request, granted grant, object string) error {
	unknown := "BLOB_UNKNOWN"
	if strings.HasPrefix(object, "manifests/") {
		unknown = "MANIFEST_UNKNOWN"
	}
	if pullable, err := e.store.Pullable(r.Context(), granted.account, granted.digest); err != nil {
		return err
	} else if !pullable {
		refuse(w, http.StatusNotFound, unknown, "the release was yanked, or does not exist")
		return nil
	}
	tarball, err := e.cache.get(r.Context(), granted)
	if err != nil {
		return err
	}
	layer := layerOf(granted.digest, tarball)
	if object == "blobs/"+layer.Digest.String() {
		send(w, r, layer, tarball)
		return nil
	}
	switch manifest, data := manifestOf(layer); object {
	case "manifests/" + Tag(granted.digest), "manifests/" + manifest.Digest.String():
		send(w, r, manifest, data)
	case "blobs/" + oci.DescriptorEmptyJSON.Digest.String():
		send(w, r, oci.DescriptorEmptyJSON, oci.DescriptorEmptyJSON.Data)
	case "tags/list":
		sendJSON(w, http.StatusOK, map[string]any{"name": granted.account, "tags": []string{Tag(granted.digest)}})
	default:
		refuse(w, http.StatusNotFound, unknown, "the pull token is for another release")
	}
	return nil
}

func send(w http.ResponseWriter, r *http.Request, descriptor oci.Descriptor, data []byte) {
	w.Header().Set("Content-Type", descriptor.MediaType)
	w.Header().Set("Docker-Content-Digest", descriptor.Digest.String())
	if r.Header.Get("Range") != "" {
		http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(data))
		return
	}
	// ServeContent would hold a copy buffer for each of thousands of pulls at once.
	w.Header().Set("Content-Length", strconv.Itoa(len(data)))
	_, _ = w.Write(data)
}

// refuse answers in the error format of the OCI distribution specification.
func refuse(w http.ResponseWriter, status int, code, message string) {
	sendJSON(w, status, map[string]any{"errors": []map[string]string{{"code": code, "message": message}}})
}

func sendJSON(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body)
}
