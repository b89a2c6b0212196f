package converge

import (
	"context"
	"io"

	"kedge/internal/manifest"
	"kedge/internal/node/resource"
)

func (p *pass) provider(ctx context.Context, kind manifest.Type) (resource.Provider, error) {
	if provider, ok := p.providers[kind]; ok {
		return provider, nil
	}
	provider, err := p.open(ctx, kind)
	if err != nil {
		return nil, err
	}
	p.providers[kind] = provider
	return provider, nil
}

// open makes a provider that the pass does not hold on to.
func (p *pass) open(ctx context.Context, kind manifest.Type) (resource.Provider, error) {
	if open := p.machine.kinds[kind].Open; open != nil {
		return open(ctx, p.env)
	}
	return nil, resource.NoProvider(p.machine.host, kind)
}

func (p *pass) closeProvider(kind manifest.Type) {
	if closer, ok := p.providers[kind].(io.Closer); ok {
		closer.Close()
	}
	delete(p.providers, kind)
}

// connectAhead reaches the init system while the steps before the services run. The function that it returns
// hands the connection to the pass, unless a change may have replaced the init system meanwhile.
func (p *pass) connectAhead(ctx context.Context) (arrive func()) {
	opened := make(chan resource.Provider, 1)
	go func() {
		provider, err := p.open(ctx, manifest.TypeService)
		if err != nil {
			provider = nil // the step tries again, and reports it
		}
		opened <- provider
	}()
	return func() {
		if provider := <-opened; provider != nil {
			if p.providers[manifest.TypeService] = provider; len(p.env.Changed) > 0 {
				p.closeProvider(manifest.TypeService)
			}
		}
	}
}
