package release

import (
	"context"
	"errors"
	"fmt"
	"io/fs"

	"kedge/internal/fleet"
	"kedge/internal/git"
	"kedge/internal/protocol"
)

// shortCommit is the length of a version that is taken from a commit id.
const shortCommit = 12

// Request says what to build.
type Request struct {
	Ref string
	// Engine chooses among the engines that the tree suits. Empty leaves that to DetectEngine.
	Engine protocol.Engine
	// AllowedSigners is the text of an allowed signers file. Unless it is empty, one of them must have signed Ref.
	AllowedSigners string
	// SkipValidation is for a machine that goes on to resolve only its own manifest.
	SkipValidation bool
}

// Built is a release that passed every check.
type Built struct {
	protocol.Artifact
	Tarball  []byte
	Tree     *Tree
	Revision git.Revision
	// Omitted lists the files that export-ignore left out.
	Omitted []string
}

// Build makes the release of a ref, as of the mirror's last Fetch.
func Build(ctx context.Context, mirror *git.Mirror, request Request) (*Built, error) {
	revision, err := mirror.Resolve(ctx, request.Ref)
	if err != nil {
		return nil, err
	}
	built, err := build(ctx, &mirror.Repo, revision, request)
	if err != nil {
		return nil, fmt.Errorf("cannot build %s: %w", request.Ref, err)
	}
	return built, nil
}

func build(ctx context.Context, repo *git.Repo, revision git.Revision, request Request) (*Built, error) {
	if request.AllowedSigners != "" {
		if err := repo.Verify(ctx, revision, request.AllowedSigners); err != nil {
			return nil, err
		}
	}
	tree, omitted, err := ReadCommit(ctx, repo, revision.Commit)
	if err != nil {
		return nil, err
	}
	engine, err := DetectEngine(tree, request.Engine)
	if err != nil {
		return nil, err
	}
	if engine == protocol.EngineNative && !request.SkipValidation {
		if err := fleet.Validate(tree, fleet.Target{}).Err(); err != nil {
			return nil, err
		}
	}
	tarball, err := Pack(tree)
	if err != nil {
		return nil, err
	}
	version := revision.Tag
	if !IsVersion(version) {
		version = revision.Commit[:shortCommit]
	}
	return &Built{
		Artifact: protocol.Artifact{
			Version: version, Engine: engine, SHA256: Digest(tarball), Size: int64(len(tarball)),
			GitSHA: revision.Commit, CommittedAt: revision.Time,
		},
		Tarball: tarball, Tree: tree, Revision: revision, Omitted: omitted,
	}, nil
}

// DetectEngine returns the engine for a tree: wanted if the tree suits it, or when wanted is empty, the
// first of Salt, native and Ansible that it suits.
func DetectEngine(tree fs.FS, wanted protocol.Engine) (protocol.Engine, error) {
	for _, candidate := range []struct {
		engine protocol.Engine
		needs  string
		suits  func(fs.FS) (bool, error)
	}{
		{protocol.EngineSalt, SaltTop + " at its root", hasFile(SaltTop)},
		{protocol.EngineNative, "Fleet document", fleet.Detect},
		{protocol.EngineAnsible, AnsiblePlaybook + " at its root", hasFile(AnsiblePlaybook)},
	} {
		if wanted != "" && wanted != candidate.engine {
			continue
		}
		switch suits, err := candidate.suits(tree); {
		case err != nil:
			return "", err
		case suits:
			return candidate.engine, nil
		case wanted != "":
			return "", fmt.Errorf("the engine %s was asked for, but the tree has no %s", wanted, candidate.needs)
		}
	}
	if wanted != "" {
		return "", fmt.Errorf("the engine %q is unknown: use native, saltstack or ansible", wanted)
	}
	return "", errors.New("the tree suits no engine: it has no Fleet document, and neither " + SaltTop + " nor " + AnsiblePlaybook + " at its root")
}

func hasFile(name string) func(fs.FS) (bool, error) {
	return func(tree fs.FS) (bool, error) {
		info, err := fs.Stat(tree, name)
		if errors.Is(err, fs.ErrNotExist) {
			return false, nil
		}
		return err == nil && info.Mode().IsRegular(), err
	}
}
