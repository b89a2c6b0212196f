// Package api is the HTTP face of the control plane: the operators' API and the agent protocol.
package api

import (
	"context"
	"log/slog"
	"net/http"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"kedge/internal/server/control"
	"kedge/internal/version"
)

const (
	openAPIPath = "/api/openapi"
	// maxBodyBytes leaves room for the largest layer of values, however it is indented and escaped.
	maxBodyBytes = 4 << 20
	bodyTimeout  = 30 * time.Second
)

// Operators returns the handler for /api/.
func Operators(plane *control.Plane, log *slog.Logger) http.Handler {
	mux := http.NewServeMux()
	r := routes{api: humago.New(mux, config()), log: log, getters: map[string]getter{}}
	r.account()
	r.placement()
	r.values()
	r.machines()
	r.releases()
	r.rollouts()
	r.changes()
	r.history()

	return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		request = request.Clone(request.Context())
		request.URL.Path, request.URL.RawPath = strings.TrimRight(request.URL.Path, "/"), strings.TrimRight(request.URL.RawPath, "/")
		// Every body is JSON, also when curl calls it a form. A bearer token cannot come from another site's form.
		request.Header.Set("Content-Type", "application/json")
		w.Header().Set("Cache-Control", "no-store")
		if !strings.HasPrefix(request.URL.Path, openAPIPath) {
			session, err := plane.Authenticate(request.Context(), Bearer(request))
			if err != nil {
				WriteProblem(w, request, log, err)
				return
			}
			request = request.WithContext(context.WithValue(request.Context(), sessionKey{}, session))
		}
		if _, pattern := mux.Handler(request); pattern == "" {
			WriteProblem(w, request, log, noRoute(mux, request))
			return
		}
		mux.ServeHTTP(w, request)
	})
}

// Bearer returns the token of a request's Authorization header, or "".
func Bearer(request *http.Request) string {
	scheme, token, _ := strings.Cut(request.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return ""
	}
	return strings.TrimSpace(token)
}

func config() huma.Config {
	return huma.Config{
		OpenAPI: &huma.OpenAPI{
			OpenAPI: "3.1.0",
			Info: &huma.Info{
				Title: "Kedge", Version: version.Get().Version,
				Description: "A trailing slash makes no difference. Wherever a path takes a UUID, the object's slug, name, hostname or version works too.",
			},
			Components: &huma.Components{
				Schemas:         huma.NewMapRegistry("#/components/schemas/", huma.DefaultSchemaNamer),
				SecuritySchemes: map[string]*huma.SecurityScheme{"token": {Type: "http", Scheme: "bearer"}},
			},
			Security: []map[string][]string{{"token": {}}},
		},
		OpenAPIPath:   openAPIPath,
		Formats:       map[string]huma.Format{"application/json": jsonFormat, "json": jsonFormat},
		DefaultFormat: "application/json",
		// A misspelt filter would otherwise return everything.
		RejectUnknownQueryParameters: true,
	}
}
