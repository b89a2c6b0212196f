package registry

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"path"
	"strings"
	"sync"
	"time"

	"github.com/golang-jwt/jwt/v5"
	oci "github.com/opencontainers/image-spec/specs-go/v1"
	orasregistry "oras.land/oras-go/v2/registry"
	"oras.land/oras-go/v2/registry/remote"
	"oras.land/oras-go/v2/registry/remote/auth"
	"oras.land/oras-go/v2/registry/remote/errcode"
	"oras.land/oras-go/v2/registry/remote/retry"

	"kedge/internal/protocol"
	"kedge/internal/release"
	"kedge/internal/server/pki"
)

// The issuer and service that an outside registry's token authentication must be set to.
const (
	Issuer  = "kedge"
	Service = "kedge-registry"
)

// Outside is a registry that trusts the tokens signed by pki.RegistryFile. Each account is one repository
// below its prefix, and a token opens all of that repository.
type Outside struct {
	scheme, host, prefix string
	signer               pki.Signer
	now                  func() time.Time

	mu sync.Mutex
	// tokens are shared by an account's machines, since a signature for each would cost more than its assignment.
	// They are all dropped when half a lifetime has passed since the first was made.
	tokens map[tokenKey]string
	since  time.Time
}

type tokenKey struct {
	repository string
	notAfter   int64
}

// NewOutside describes the registry at HOST/PREFIX, reached by HTTPS. One on loopback may be given as
// http://HOST/PREFIX. It makes no request.
func NewOutside(location string, keys *pki.Keys, now func() time.Time) (*Outside, error) {
	if !strings.Contains(location, "://") {
		location = "https://" + location
	}
	parsed, err := url.Parse(location)
	if err != nil || parsed.User != nil || parsed.RawQuery != "" || parsed.Host == "" {
		return nil, errors.New("the registry must be given as HOST/PREFIX, with no credentials: Kedge signs its own tokens")
	}
	address, _ := netip.ParseAddr(parsed.Hostname())
	if loopback := address.IsLoopback() || parsed.Hostname() == "localhost"; parsed.Scheme != "https" && (parsed.Scheme != "http" || !loopback) {
		return nil, fmt.Errorf("the registry %s must use HTTPS, unless it is on loopback", location)
	}
	o := &Outside{
		scheme: parsed.Scheme, host: parsed.Host, prefix: strings.Trim(parsed.Path, "/"),
		signer: keys.RegistrySigner(), now: now,
	}
	if err := o.reference("account").ValidateRepository(); err != nil {
		return nil, fmt.Errorf("the registry's prefix %q must be lower-case letters and digits, joined by . _ - or /", o.prefix)
	}
	return o, nil
}

func (o *Outside) reference(account string) orasregistry.Reference {
	return orasregistry.Reference{Registry: o.host, Repository: path.Join(o.prefix, account)}
}

// Publish pushes whatever the registry lacks of the tarball, its manifest and its tag.
func (o *Outside) Publish(ctx context.Context, account string, tarball []byte) error {
	reference := o.reference(account)
	err := o.publish(ctx, reference, tarball)
	if refusal, ok := errors.AsType[*errcode.ErrorResponse](err); ok && refusal.StatusCode == http.StatusUnauthorized {
		err = fmt.Errorf("it refused our token; it must trust %s, with issuer %q and service %q", pki.RegistryFile, Issuer, Service)
	}
	if err != nil {
		return fmt.Errorf("cannot publish the release to %s: %w", reference, err)
	}
	return nil
}

func (o *Outside) publish(ctx context.Context, reference orasregistry.Reference, tarball []byte) error {
	ctx, cancel := context.WithTimeout(ctx, TokenLifetime)
	defer cancel()
	token, err := o.mint(reference.Repository, time.Time{}, "pull", "push")
	if err != nil {
		return err
	}
	repository := &remote.Repository{Reference: reference, PlainHTTP: o.scheme == "http", Client: &auth.Client{
		Client: retry.DefaultClient, Cache: auth.NewCache(),
		Credential: auth.StaticCredential(o.host, auth.Credential{AccessToken: token}),
	}}
	digest := release.Digest(tarball)
	layer := layerOf(digest, tarball)
	if err := ensureBlob(ctx, repository, layer, tarball); err != nil {
		return err
	}
	if err := ensureBlob(ctx, repository, oci.DescriptorEmptyJSON, oci.DescriptorEmptyJSON.Data); err != nil {
		return err
	}
	manifest, data := manifestOf(layer)
	if err := repository.PushReference(ctx, manifest, bytes.NewReader(data), Tag(digest)); err != nil {
		return err
	}
	tagged, err := repository.Resolve(ctx, Tag(digest))
	if err != nil {
		return err
	}
	stored, err := repository.Blobs().Resolve(ctx, layer.Digest.String())
	if err == nil && (tagged.Digest != manifest.Digest || stored.Size != layer.Size) {
		return errors.New("it does not hold what was pushed")
	}
	return err
}

func ensureBlob(ctx context.Context, repository *remote.Repository, blob oci.Descriptor, data []byte) error {
	if exists, err := repository.Exists(ctx, blob); err != nil || exists {
		return err
	}
	return repository.Push(ctx, blob, bytes.NewReader(data))
}

// Pull implements Registry.
func (o *Outside) Pull(account, digest string, notAfter time.Time) (protocol.Pull, error) {
	key := tokenKey{o.reference(account).Repository, notAfter.Unix()}
	o.mu.Lock()
	defer o.mu.Unlock()
	if now := o.now().Round(0); now.Before(o.since) || now.Sub(o.since) >= TokenLifetime/2 {
		o.tokens, o.since = map[tokenKey]string{}, now
	}
	if o.tokens[key] == "" {
		token, err := o.mint(key.repository, notAfter, "pull")
		if err != nil {
			return protocol.Pull{}, fmt.Errorf("cannot sign a pull token: %w", err)
		}
		o.tokens[key] = token
	}
	return protocol.Pull{URL: o.scheme + "://" + o.host + blobPath(key.repository, digest), Token: o.tokens[key]}, nil
}

// mint signs a token in the format of the CNCF Distribution registry.
func (o *Outside) mint(repository string, notAfter time.Time, actions ...string) (string, error) {
	now := o.now()
	token := jwt.NewWithClaims(jwt.SigningMethodES256, jwt.MapClaims{
		"iss": Issuer, "sub": Issuer, "aud": Service, "jti": rand.Text(),
		"iat": now.Unix(), "nbf": now.Add(-TokenLifetime).Unix(), "exp": expiry(now, notAfter),
		"access": []map[string]any{{"type": "repository", "name": repository, "actions": actions}},
	})
	token.Header["x5c"] = []string{base64.StdEncoding.EncodeToString(o.signer.Certificate.Raw)}
	return token.SignedString(o.signer.Key)
}
