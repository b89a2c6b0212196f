package server_test

import (
	"crypto/rand"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"kedge/internal/client"
	"kedge/internal/protocol"
	"kedge/internal/sandbox/sandboxtest"
	"kedge/internal/server"
)

// noise is text that hardly compresses.
func noise(size int) string {
	var text strings.Builder
	for text.Len() < size {
		text.WriteString(rand.Text())
	}
	return text.String()
}

// untilRefused counts the requests that get through before a 429.
func untilRefused(f *fleet, cause string, request func() error) (passed int) {
	f.T.Helper()
	for ; passed < 5000; passed++ {
		if err := request(); client.Status(err) == http.StatusTooManyRequests {
			f.WantRefusal(err, http.StatusTooManyRequests, cause)
			equal(f.T, "Retry-After", client.RetryAfter(err), time.Second)
			break
		}
	}
	return passed
}

func TestEachCallerHasARateOfItsOwn(t *testing.T) {
	t.Parallel()
	var now atomic.Pointer[time.Time]
	now.Store(new(time.Now()))
	f := sandboxtest.Standard(t, func(c *server.Config) { c.Now = func() time.Time { return *now.Load() } })
	as := func(token string) func() error {
		api := f.As(token).API
		return func() error {
			_, err := client.Get[any](t.Context(), api, protocol.PathAccount)
			return err
		}
	}
	ci := as(sandboxtest.Post[protocol.Token](f, protocol.PathTokens, body{"name": "ci"}).Token)
	equal(t, "a token's burst", untilRefused(f, "200 requests a second for one token", ci), 2000)
	equal(t, "a stranger's burst", untilRefused(f, "no valid token", as("kedge_guess")), 500)
	equal(t, "no token at all", untilRefused(f, "no valid token", as("")), 0)
	_, err := client.Enroll(t.Context(), f.Server.URL, protocol.NewEnrollmentToken("guess", f.Server.Keys.CAFingerprint()), "web-0", nil)
	f.WantRefusal(err, http.StatusTooManyRequests, "no valid token")

	// From that same address, valid tokens still work.
	one, two := f.Scripted("web-1", "", ""), f.Scripted("web-2", "", "")
	equal(t, "a machine's burst", untilRefused(f, "50 requests a second for one machine", func() error {
		_, err := one.Poll(t.Context(), protocol.Poll{})
		return err
	}), 500)
	two.Assignment()
	now.Store(new(now.Load().Add(time.Second)))
	equal(t, "a second later", untilRefused(f, "for one token", ci), 200)
}

func TestAnAgentsBodyHasLimits(t *testing.T) {
	t.Parallel()
	f := sandboxtest.Standard(t)
	m := f.Scripted("web-1", "staging", "web")
	units := func(units ...protocol.Unit) protocol.Report {
		return protocol.Report{Results: []protocol.Result{{ID: "1", Pass: protocol.Pass{Resources: units}}}}
	}
	tooLarge := func(err error, cause string) {
		t.Helper()
		f.WantRefusal(err, http.StatusRequestEntityTooLarge, cause)
	}
	tooLarge(m.Report(t.Context(), units(protocol.Unit{Triggers: make([]string, 100_001)})), "100000 items")
	tooLarge(m.Report(t.Context(), protocol.Report{Drift: make([]protocol.DriftRecord, 201)}), "at most 200")
	tooLarge(m.AnswerPreview(t.Context(), protocol.PreviewAnswer{Units: make([]protocol.Unit, 20_001)}), "limit of 20000")
	_, err := m.Poll(t.Context(), protocol.Poll{ETag: noise(65 << 10)})
	tooLarge(err, "65536 bytes")
	f.Check(m.Report(t.Context(), units(protocol.Unit{Diff: strings.Repeat(`"[1,2,\`, 100_000)})))
	f.Check(m.Report(t.Context(), units(make([]protocol.Unit, protocol.MaxReportUnits)...)))
}

// announce sends the headers of a report of that size, and none of its body. The server answers
// 100 Continue when it starts to read.
func announce(f *fleet, token, hostname string, size int) (status func(wait time.Duration) string, conn net.Conn) {
	f.T.Helper()
	credentials, err := client.Enroll(f.T.Context(), f.Server.URL, token, hostname, nil)
	f.Check(err)
	certificate, err := tls.X509KeyPair([]byte(credentials.Certificate), []byte(credentials.Key))
	f.Check(err)
	conn, err = tls.Dial("tcp", f.Config.Listen, &tls.Config{
		Certificates: []tls.Certificate{certificate}, NextProtos: []string{protocol.AgentALPN, "http/1.1"}, InsecureSkipVerify: true,
	})
	f.Check(err)
	f.T.Cleanup(func() { conn.Close() })
	_, err = fmt.Fprintf(conn, "POST %s HTTP/1.1\r\nHost: kedge\r\nExpect: 100-continue\r\nContent-Length: %d\r\n\r\n", protocol.PathReport, size)
	f.Check(err)
	return func(wait time.Duration) string {
		f.Check(conn.SetReadDeadline(time.Now().Add(wait)))
		line := make([]byte, len("HTTP/1.1 100"))
		n, _ := io.ReadFull(conn, line)
		return strings.TrimPrefix(string(line[:n]), "HTTP/1.1 ")
	}, conn
}

func TestLargeReportsTakeTurnsAndSmallOnesPass(t *testing.T) {
	t.Parallel()
	f := sandboxtest.Standard(t)
	token, err := f.EnrollmentToken(t.Context(), protocol.EnrollmentRequest{MaxUses: new(0)})
	f.Check(err)
	status, _ := announce(f, token, "huge", protocol.MaxReportBytes+1)
	equal(t, "over the limit", status(time.Minute), "413")
	var first net.Conn
	for i := range 8 {
		status, first = announce(f, token, fmt.Sprint("slow-", i), protocol.MaxReportBytes)
		equal(t, "within the room", status(time.Minute), "100")
	}
	small := f.ScriptedWith(token, "small")
	status, _ = announce(f, token, "ninth", protocol.MaxReportBytes)
	f.Check(small.Report(t.Context(), protocol.Report{}))
	equal(t, "beyond the room", status(200*time.Millisecond), "")
	first.Close()
	equal(t, "once there is room", status(time.Minute), "100")
}

func TestStrangersWhoHoldSocketsKeepNobodyOut(t *testing.T) {
	t.Parallel()
	f := sandboxtest.Standard(t, func(c *server.Config) { c.MaxConnections = 10 })
	early := f.Scripted("web-1", "staging", "web")
	woken := waiting(f, early)
	var displaced errgroup.Group
	for i := range 30 {
		conn, err := net.Dial("tcp", f.Config.Listen)
		f.Check(err)
		defer conn.Close()
		if i < 20 {
			// It ends before the server's own time limit would close the connection.
			f.Check(conn.SetReadDeadline(time.Now().Add(25 * time.Second)))
			displaced.Go(func() error {
				_, err := io.ReadAll(conn)
				return err
			})
		}
	}
	f.Check(displaced.Wait())
	f.Scripted("web-2", "staging", "web").Assignment()
	post(f, machinePath("web-1")+"/config-pause", nil)
	if assignment, err := woken(); err != nil || !assignment.Paused {
		t.Errorf("the early machine's poll: %+v, %v", assignment, err)
	}
}
