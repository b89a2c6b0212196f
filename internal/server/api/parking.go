package api

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"sync"
	"time"
)

// answerTimeout is how long a machine has to take the answer to its poll.
const answerTimeout = time.Minute

// Parking holds the connections of long polls outside net/http, whose buffers and stacks for a request in
// progress cost more than all else that a machine needs. It is also the listener from which the server
// takes each connection back once its poll is answered.
type Parking struct {
	address  net.Addr
	returned chan net.Conn
	closed   context.Context
	close    context.CancelFunc
	parked   sync.WaitGroup
}

// NewParking returns the parking for the connections of a listener.
func NewParking(address net.Addr) *Parking {
	p := &Parking{address: address, returned: make(chan net.Conn)}
	p.closed, p.close = context.WithCancel(context.Background())
	return p
}

// Addr implements net.Listener.
func (p *Parking) Addr() net.Addr { return p.address }

// Accept implements net.Listener.
func (p *Parking) Accept() (net.Conn, error) {
	select {
	case conn := <-p.returned:
		return conn, nil
	case <-p.closed.Done():
		return nil, net.ErrClosed
	}
}

// Close implements net.Listener. It ends every parked request.
func (p *Parking) Close() error {
	p.close()
	return nil
}

// Wait waits for the parked requests, once the server has shut down.
func (p *Parking) Wait() { p.parked.Wait() }

// park takes over a request whose body has been read. The context of answer ends if the caller hangs up.
func (p *Parking) park(w http.ResponseWriter, request *http.Request, answer func(context.Context, http.ResponseWriter)) error {
	conn, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return err
	}
	// Nothing here may refer to the request or its buffers, or they would stay.
	reusable := !request.Close && buffered.Reader.Buffered() == 0
	ctx, hangUp := context.WithCancel(p.closed)
	listened := make(chan error, 1)
	go func() {
		_, err := conn.Read(make([]byte, 1)) // an agent says nothing until it is answered
		hangUp()
		listened <- err
	}()
	p.parked.Go(func() {
		response := &parkedResponse{header: http.Header{}}
		answer(ctx, response)
		// It fails only on a connection that is closed, as then does the read.
		_ = conn.SetReadDeadline(time.Now())
		if !errors.Is(<-listened, os.ErrDeadlineExceeded) || response.send(conn) != nil || !reusable {
			conn.Close()
		}
		// A closed one goes back too, so that the server sees its end.
		select {
		case p.returned <- conn:
		case <-p.closed.Done():
			conn.Close()
		}
	})
	return nil
}

// parkedResponse is the http.ResponseWriter of a parked request.
type parkedResponse struct {
	bytes.Buffer
	header http.Header
	status int
}

func (r *parkedResponse) Header() http.Header    { return r.header }
func (r *parkedResponse) WriteHeader(status int) { r.status = status }

func (r *parkedResponse) send(conn net.Conn) error {
	r.header.Set("Date", time.Now().UTC().Format(http.TimeFormat))
	response := http.Response{
		ProtoMajor: 1, ProtoMinor: 1, StatusCode: r.status, Header: r.header, ContentLength: int64(r.Len()), Body: io.NopCloser(r),
	}
	var whole bytes.Buffer // so that it is one record of TLS, and one system call
	if err := errors.Join(response.Write(&whole), conn.SetWriteDeadline(time.Now().Add(answerTimeout))); err != nil {
		return err
	}
	_, err := whole.WriteTo(conn)
	return errors.Join(err, conn.SetDeadline(time.Time{}))
}
