package client

import (
	"context"
	"net/url"
	"strconv"

	"kedge/internal/protocol"
)

// Edit is a request that may alter what machines are given.
type Edit struct {
	Method, Path string
	Body         any
	// These are the query parameters of the same names in package protocol.
	Immediate, Preview, AllowExecution bool
}

// Edited is the answer to an Edit.
type Edited[T any] struct {
	Object T
	// Change is the number of the change that it started, or 0.
	Change int64
	// Preview is the UUID of the preview that it started, or empty.
	Preview string
}

// Submit makes an edit.
func Submit[T any](ctx context.Context, a *API, edit Edit) (edited Edited[T], err error) {
	query := url.Values{}
	for name, on := range map[string]bool{
		protocol.QueryImmediate: edit.Immediate, protocol.QueryPreview: edit.Preview, protocol.QueryAllowExecution: edit.AllowExecution,
	} {
		if on {
			query.Set(name, "true")
		}
	}
	if len(query) > 0 {
		edit.Path += "?" + query.Encode()
	}
	header, err := a.endpoint.call(ctx, edit.Method, edit.Path, edit.Body, &edited.Object)
	edited.Change, _ = strconv.ParseInt(header.Get(protocol.HeaderChange), 10, 64) // 0 when it is absent
	edited.Preview = header.Get(protocol.HeaderPreview)
	return edited, err
}
