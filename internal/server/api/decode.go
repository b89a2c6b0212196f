package api

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"kedge/internal/protocol"
)

// maxListItems bounds the items of all the lists in an agent's body. Each can take a hundred times more
// memory than text.
const maxListItems = 5 * protocol.MaxReportUnits

func tooLarge(format string, args ...any) error {
	return &protocol.Problem{Status: http.StatusRequestEntityTooLarge, Detail: fmt.Sprintf(format, args...)}
}

// decode reads an agent's body. It ignores unknown fields, so that a newer agent can talk to this server.
func decode[B any](w http.ResponseWriter, request *http.Request, most int64) (body B, err error) {
	overLimit := func() error { return tooLarge("the body is over the limit of %d bytes", most) }
	if request.ContentLength > most {
		return body, overLimit()
	}
	data := bytes.NewBuffer(make([]byte, 0, request.ContentLength+bytes.MinRead))
	_, err = data.ReadFrom(http.MaxBytesReader(w, request.Body, most))
	if _, over := errors.AsType[*http.MaxBytesError](err); over {
		return body, overLimit()
	}
	if err != nil {
		// Not 422, which would make the agent drop its report.
		return body, &protocol.Problem{Status: http.StatusRequestTimeout, Detail: "the body did not arrive in time"}
	}
	if data.Len() > maxListItems && listItems(data.Bytes()) > maxListItems {
		return body, tooLarge("the body's lists are over the limit of %d items in all", maxListItems)
	}
	if err := json.Unmarshal(data.Bytes(), &body); err != nil {
		return body, &protocol.Problem{Status: http.StatusUnprocessableEntity, Detail: "cannot read the body: " + err.Error()}
	}
	return body, nil
}

// listItems counts the items of the arrays in JSON, and one for each empty array.
func listItems(text []byte) (items int) {
	open, quoted := []byte{0}, false
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\\':
			i++
		case c == '"':
			quoted = !quoted
		case quoted:
		case c == '[':
			open, items = append(open, c), items+1
		case c == '{':
			open = append(open, c)
		case c == ']' || c == '}':
			open = open[:max(len(open)-1, 1)]
		case c == ',' && open[len(open)-1] == '[':
			items++
		}
	}
	return items
}
