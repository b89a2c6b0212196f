package web

import (
	"net/http"
	"strconv"
	"strings"

	"kedge/internal/cloudinit"
	"kedge/internal/protocol"
)

func enrollmentsPage(r *request) (response, error) {
	l := r.listing("Search hostnames, environments and rings")
	tokens, err := r.session.EnrollmentTokens(r.ctx, l.query())
	return page{Title: "Enrolment tokens", Section: "/machines", Refresh: idly, template: "enrollments", view: paged(l, tokens.Items, tokens.Total)}, err
}

// addMachine answers with a page and not a redirect, since the token can be shown only this once.
func addMachine(r *request, _ string) (response, error) {
	uses, usesErr := strconv.Atoi(r.field("uses"))
	ttl, ttlErr := strconv.Atoi(r.field("ttl"))
	if usesErr != nil || ttlErr != nil {
		return nil, &protocol.Problem{Status: http.StatusUnprocessableEntity, Detail: "the number of machines and the lifetime must be whole numbers"}
	}
	token, err := r.session.CreateEnrollmentToken(r.ctx, protocol.EnrollmentRequest{
		EnvironmentSlug: r.field("environment"), RingSlug: r.field("ring"), Hostname: r.field("hostname"),
		RoleNames: strings.Fields(strings.ReplaceAll(r.field("roles"), ",", " ")),
		Ephemeral: r.ticked("ephemeral"), MaxUses: &uses, TTLSeconds: &ttl,
	})
	view := struct {
		protocol.EnrollmentToken
		Command, Snippet string
	}{token, cloudinit.Command(token), cloudinit.Snippet(token)}
	return page{Title: "Add a machine", Section: "/machines", template: "enrolled", view: view}, err
}
