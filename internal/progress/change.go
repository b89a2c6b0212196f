package progress

import (
	"context"
	"io"
	"slices"
	"strconv"

	"kedge/internal/client"
	"kedge/internal/protocol"
	"kedge/internal/terminal"
)

// FollowChange shows a change until it has ended, halted or is blocked, and returns it as it then is.
func FollowChange(ctx context.Context, api *client.API, number int64, w io.Writer) (protocol.Change, error) {
	return follow(ctx, api, ChangePath(number), w, ChangeLines, func(change protocol.Change) bool {
		return change.Status == protocol.ChangeRunning && !change.Blocked
	})
}

// ChangePath is where a change is.
func ChangePath(number int64) string {
	return client.Item(protocol.PathChanges, strconv.FormatInt(number, 10))
}

// ChangeLines is Lines for a change.
func ChangeLines(change protocol.Change, painter terminal.Painter, live bool) []string {
	running := change.Status == protocol.ChangeRunning
	environments := slices.Clone(change.Environments)
	if !running || len(change.Gates) > 0 {
		for i := range environments {
			environments[i].Active = false // no wave is under way, so none is "later"
		}
	}
	if !running {
		change.StallReason = ""
	}
	return ringLines(environments, change.StallReason, painter, live)
}
