package release

import (
	"context"
	"fmt"

	"kedge/internal/git"
)

// ReadCommit returns the tree that a release of this commit would hold, and the files that export-ignore leaves out.
func ReadCommit(ctx context.Context, repo *git.Repo, commit string) (tree *Tree, omitted []string, err error) {
	tree = newTree()
	if omitted, err = repo.Archive(ctx, commit, tree.add); err != nil {
		return nil, nil, err
	}
	if err := tree.seal(); err != nil {
		return nil, nil, fmt.Errorf("cannot archive %.12s: %w", commit, err)
	}
	return tree, omitted, nil
}
