// Package client speaks the API and the agent protocol from the caller's side.
//
// Every refusal by a server is an error that errors.As turns into a *protocol.Problem.
package client

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"kedge/internal/protocol"
)

const (
	maxAnswerBytes  = 256 << 20
	maxProblemBytes = 64 << 10
)

// ParseServer checks a server's address and returns it without a trailing slash. A bare host means HTTPS.
func ParseServer(address string) (string, error) {
	address = strings.TrimSpace(address)
	if !strings.Contains(address, "://") {
		address = "https://" + address
	}
	parsed, err := url.Parse(address)
	if err != nil || parsed.Hostname() == "" || parsed.User != nil || parsed.RawQuery != "" || parsed.Fragment != "" ||
		parsed.Scheme != "https" && parsed.Scheme != "http" {
		return "", errors.New("the server's address must look like https://kedge.example.com:8443")
	}
	return strings.TrimRight(parsed.String(), "/"), nil
}

// endpoint exchanges JSON with one server.
type endpoint struct {
	base string
	http *http.Client
	// token is sent as a bearer token unless it is empty.
	token string
}

func newEndpoint(base string, transport http.RoundTripper) endpoint {
	return endpoint{base: base, http: &http.Client{
		Transport:     transport,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
}

// call sends body and decodes the answer into result; either may be nil. A 204 leaves result alone.
func (e endpoint) call(ctx context.Context, method, path string, body, result any) (http.Header, error) {
	var payload []byte
	if body != nil {
		var err error
		if payload, err = json.Marshal(body); err != nil {
			return nil, err
		}
	}
	response, err := e.send(ctx, method, path, payload)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(http.MaxBytesReader(nil, response.Body, maxAnswerBytes))
	if raw, wanted := result.(*json.RawMessage); wanted {
		*raw = answer // decoding would scan it twice, only to copy it
	} else if err == nil && result != nil && response.StatusCode != http.StatusNoContent {
		err = json.Unmarshal(answer, result)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read the server's answer: %w", err)
	}
	return response.Header, nil
}

// send returns a successful response, whose body the caller closes.
func (e endpoint) send(ctx context.Context, method, path string, payload []byte) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, e.base+path, bytes.NewReader(payload))
	if err != nil {
		return nil, withoutURL(err)
	}
	if payload != nil {
		request.Header.Set("Content-Type", "application/json")
	}
	if e.token != "" {
		request.Header.Set("Authorization", "Bearer "+e.token)
	}
	response, err := e.http.Do(request)
	if err != nil {
		return nil, fmt.Errorf("cannot reach %s: %w", request.URL.Host, withoutURL(err))
	}
	if response.StatusCode >= http.StatusMultipleChoices {
		defer response.Body.Close()
		return nil, refusalOf(response)
	}
	return response, nil
}

// withoutURL drops the address from an error of net/http, since a signed one is a credential.
func withoutURL(err error) error {
	if located, ok := errors.AsType[*url.Error](err); ok {
		return located.Err
	}
	return err
}

type refusal struct {
	*protocol.Problem
	retryAfter time.Duration
}

func (r refusal) Unwrap() error { return r.Problem }

func refusalOf(response *http.Response) error {
	problem := &protocol.Problem{}
	body, _ := io.ReadAll(io.LimitReader(response.Body, maxProblemBytes)) // the status says enough without it
	if json.Unmarshal(body, problem) != nil || problem.Detail == "" {
		problem.Detail = response.Request.URL.Host + " answered " + response.Status
	}
	problem.Status = response.StatusCode
	seconds, _ := strconv.ParseUint(response.Header.Get("Retry-After"), 10, 16) // 0 when it is absent
	return refusal{Problem: problem, retryAfter: time.Duration(seconds) * time.Second}
}

// Status is the HTTP status with which a server refused, or 0 for any other error.
func Status(err error) int {
	if problem, ok := errors.AsType[*protocol.Problem](err); ok {
		return problem.Status
	}
	return 0
}

// RetryAfter is how long a server that refused asked to be left alone, or 0.
func RetryAfter(err error) time.Duration {
	refused, _ := errors.AsType[refusal](err)
	return refused.retryAfter
}
