// Package registry gets releases to machines through an OCI registry: the one embedded in the server, or an outside one.
//
// Everywhere, account is an account's UUID and digest is a tarball's SHA-256 in hex.
package registry

import (
	"context"
	"encoding/json"
	"time"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	oci "github.com/opencontainers/image-spec/specs-go/v1"

	"kedge/internal/protocol"
)

// TokenLifetime is the longest that a pull token works.
const TokenLifetime = 10 * time.Minute

const artifactType = "application/vnd.kedge.release.v1"

// Registry is where machines pull releases from.
type Registry interface {
	// Publish makes a tarball available, and returns once that is confirmed. Repeating it is harmless.
	Publish(ctx context.Context, account string, tarball []byte) error
	// Pull grants a short-lived credential for a published release. It does no I/O.
	// Unless notAfter is zero, the credential ends then at the latest.
	Pull(account, digest string, notAfter time.Time) (protocol.Pull, error)
}

// expiry is when a token that is made now ends, in Unix seconds.
func expiry(now, notAfter time.Time) int64 {
	if end := now.Add(TokenLifetime); notAfter.IsZero() || end.Before(notAfter) {
		return end.Unix()
	}
	return notAfter.Unix()
}

// Tag is the tag of a release's manifest. A version would not do, since a tag cannot hold a plus sign.
func Tag(digest string) string { return "release-" + digest }

func blobPath(repository, digest string) string {
	return "/v2/" + repository + "/blobs/sha256:" + digest
}

// manifestOf wraps a tarball as the one layer of an artifact, which keeps a registry's garbage collector off it.
func manifestOf(layer oci.Descriptor) (oci.Descriptor, []byte) {
	layer.Annotations = map[string]string{oci.AnnotationTitle: "release.tar.gz"}
	data, _ := json.Marshal(oci.Manifest{ // plain data always encodes
		Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: oci.MediaTypeImageManifest,
		ArtifactType: artifactType, Config: oci.DescriptorEmptyJSON, Layers: []oci.Descriptor{layer},
	})
	return oci.Descriptor{MediaType: oci.MediaTypeImageManifest, Digest: digest.FromBytes(data), Size: int64(len(data))}, data
}

func layerOf(hexDigest string, tarball []byte) oci.Descriptor {
	return oci.Descriptor{
		MediaType: oci.MediaTypeImageLayerGzip, Digest: digest.NewDigestFromEncoded(digest.SHA256, hexDigest), Size: int64(len(tarball)),
	}
}
