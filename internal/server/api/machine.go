package api

import (
	"log/slog"
	"net/http"

	"kedge/internal/server/control"
	"kedge/internal/server/limit"
	"kedge/internal/server/pki"
)

// machineRate is many times what an agent asks for in a rollout, or while it repairs drift.
const machineRate = 50

// PaceMachines limits the requests of each machine, whatever their path.
func PaceMachines(plane *control.Plane, log *slog.Logger, next http.Handler) http.Handler {
	pace := limit.NewRate(machineRate, "for one machine")
	return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if identity, ok := pki.MachineOf(request.TLS); ok {
			if err := pace.Take(identity.UUID, plane.Now()); err != nil {
				WriteProblem(w, request, log, err)
				return
			}
		}
		next.ServeHTTP(w, request)
	})
}
