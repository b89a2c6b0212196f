// Package check probes a machine's health, and changes nothing.
package check

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"time"

	"kedge/internal/manifest"
	"kedge/internal/node/host"
	"kedge/internal/node/resource"
)

const (
	defaultTimeout = 30 * time.Second
	firstPause     = 25 * time.Millisecond
	longestPause   = time.Second
	// maxBody is how much of a response is searched.
	maxBody = 4 << 20
)

// Kind implements Check.
func Kind() resource.Kind {
	return resource.Kind{Open: resource.Always(func(env *resource.Env) provider { return provider{Env: env} })}
}

// provider is a Batcher so that checks wait side by side.
type provider struct {
	*resource.Env
	resource.Together
}

func (provider) Name() string { return "probe" }

func (p provider) Look(ctx context.Context, request resource.Request) (resource.Difference, error) {
	check := request.Desired.(*manifest.Check)
	switch {
	case !p.Host.Live() && slices.ContainsFunc(p.Manifest.Resources, runsService):
		return resource.Difference{}, resource.Skip("services are not started in this root")
	case p.Plan && len(p.Changed) > 0:
		return resource.Difference{Reason: "it runs after the changes"}, nil
	case p.NoExecution:
		// A request can act too, and its failure could tell of the machine's network.
		return resource.Difference{}, resource.Skip("this plan runs no probe")
	}
	timeout := cmp.Or(check.Timeout, defaultTimeout)
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("no answer within %s", timeout))
	defer cancel()
	var last error
	for pause := firstPause; ; pause = min(2*pause, longestPause) {
		err := resource.Discreet(p.probe(ctx, check, host.Command{Timeout: timeout, Verbose: !request.Sensitive}), request.Sensitive)
		// Nothing has just been started in a plan, so there is nothing to wait for.
		if err == nil || resource.IsSkip(err) || p.Plan {
			return resource.Difference{}, err
		}
		// An attempt that the deadline cut short says less than the one before it.
		if last == nil || ctx.Err() == nil {
			last = err
		}
		select {
		case <-ctx.Done():
			return resource.Difference{}, fmt.Errorf("it did not pass within %s: %w", timeout, last)
		case <-time.After(pause):
		}
	}
}

func runsService(r *manifest.Resource) bool {
	service, ok := r.Desired.(*manifest.Service)
	return ok && service.Running != nil && *service.Running
}

func (p provider) probe(ctx context.Context, check *manifest.Check, command host.Command) error {
	switch {
	case check.HTTP != "":
		return probeHTTP(ctx, check)
	case check.TCP != "":
		connection, err := new(net.Dialer).DialContext(ctx, "tcp", check.TCP)
		if err != nil {
			return err
		}
		return connection.Close()
	}
	ran, err := p.Probe(ctx, command, func(string) []string { return check.Command })
	if !ran {
		return resource.Skip("the root has no " + check.Command[0] + " to run")
	}
	return err
}

// probeHTTP asks the server itself, with no proxy. It follows redirects unless one is what it expects.
func probeHTTP(ctx context.Context, check *manifest.Check) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, check.HTTP, nil)
	if err != nil {
		return err
	}
	want := cmp.Or(check.Status, http.StatusOK)
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	if want >= http.StatusMultipleChoices && want < http.StatusBadRequest {
		client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	}
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != want {
		return fmt.Errorf("%s answered %d, not %d", request.URL.Redacted(), response.StatusCode, want)
	}
	if check.Contains == "" {
		return nil
	}
	body, err := io.ReadAll(io.LimitReader(response.Body, maxBody))
	if bytes.Contains(body, []byte(check.Contains)) {
		return nil
	}
	return cmp.Or(err, fmt.Errorf("the answer of %s lacks %q", request.URL.Redacted(), check.Contains))
}
