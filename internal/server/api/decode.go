package api

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"kedge/internal/protocol"
)

// maxListItems bounds the items of all the lists in an agent's body. Each can take a hundred times more
// memory than text.
const maxListItems = 5 * protocol.MaxReportUnits

// lenient reads what encoding/json would. That takes twice as long, and reports are most of the server's work.
var lenient = json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))

var bodies = sync.Pool{New: func() any { return new(bytes.Buffer) }}

func tooLarge(format string, args ...any) error {
	return &protocol.Problem{Status: http.StatusRequestEntityTooLarge, Detail: fmt.Sprintf(format, args...)}
}

// decode reads an agent's body. It ignores unknown fields, so that a newer agent can talk to this server.
func decode[B any](w http.ResponseWriter, request *http.Request, most int64) (body B, err error) {
	overLimit := func() error { return tooLarge("the body is over the limit of %d bytes", most) }
	if request.ContentLength > most {
		return body, overLimit()
	}
	data := bodies.Get().(*bytes.Buffer)
	defer bodies.Put(data)
	data.Reset()
	data.Grow(int(request.ContentLength) + bytes.MinRead)
	_, err = data.ReadFrom(http.MaxBytesReader(w, request.Body, most))
	if _, over := errors.AsType[*http.MaxBytesError](err); over {
		return body, overLimit()
	}
	if err != nil {
		// Not 422, which would make the agent drop its report.
		return body, &protocol.Problem{Status: http.StatusRequestTimeout, Detail: "the body did not arrive in time"}
	}
	if data.Len() > maxListItems && tooManyItems(data.Bytes()) {
		return body, tooLarge("the body's lists are over the limit of %d items in all", maxListItems)
	}
	if err := json.Unmarshal(data.Bytes(), &body, lenient); err != nil {
		return body, &protocol.Problem{Status: http.StatusUnprocessableEntity, Detail: "cannot read the body: " + err.Error()}
	}
	return body, nil
}

// tooManyItems leaves bad syntax for the decoder to report.
func tooManyItems(text []byte) bool {
	tokens := jsontext.NewDecoder(bytes.NewBuffer(text), lenient)
	for items := 0; items <= maxListItems; {
		within, _ := tokens.StackIndex(tokens.StackDepth())
		token, err := tokens.ReadToken()
		if err != nil {
			return false
		}
		if within == '[' && token.Kind() != ']' {
			items++
		}
	}
	return true
}
