package service

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strconv"
	"time"

	"github.com/godbus/dbus/v5"
	"golang.org/x/sys/unix"
)

const (
	systemdName      = "org.freedesktop.systemd1"
	systemdPath      = "/org/freedesktop/systemd1"
	managerInterface = systemdName + ".Manager"
	unitInterface    = systemdName + ".Unit"
	serviceInterface = systemdName + ".Service"

	privateSocket = "/run/systemd/private"
	systemSocket  = "/run/dbus/system_bus_socket"

	// answerLimit bounds a call, which systemd answers without waiting for any service.
	answerLimit = 90 * time.Second
)

// bus is one connection to systemd.
type bus struct{ conn *dbus.Conn }

// signalFunc hears signals in order, each before any later reply is handed over. It must not block.
type signalFunc func(*dbus.Signal)

func (f signalFunc) DeliverSignal(_, _ string, signal *dbus.Signal) { f(signal) }

// dial connects root straight to systemd, which is quicker than the system bus, works without one and
// carries every signal unasked. Other users get the system bus, which is enough for a plan.
func dial(ctx context.Context, options ...dbus.ConnOption) (*bus, error) {
	path := privateSocket
	if os.Geteuid() != 0 {
		path = systemSocket
	}
	socket, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: path})
	if err != nil {
		return nil, fmt.Errorf("cannot reach systemd: %w", err)
	}
	ctx, cancel := context.WithTimeout(ctx, answerLimit)
	defer cancel()
	defer context.AfterFunc(ctx, func() { socket.Close() })()

	conn, err := dbus.NewConn(socket, options...)
	if err == nil {
		err = conn.Auth([]dbus.Auth{dbus.AuthExternal(strconv.Itoa(os.Geteuid()))})
	}
	if err == nil && path == privateSocket {
		err = awaitRead(socket)
	} else if err == nil {
		err = conn.Hello()
	}
	if err != nil {
		socket.Close()
		return nil, fmt.Errorf("cannot reach systemd: %w", err)
	}
	return &bus{conn}, nil
}

// awaitRead returns once the peer has read all that was sent. A call that systemd reads together with
// the end of the handshake lies unanswered in its buffer until more bytes arrive.
func awaitRead(socket *net.UnixConn) error {
	raw, err := socket.SyscallConn()
	if err != nil {
		return err
	}
	for pause := 20 * time.Microsecond; ; pause = min(2*pause, 10*time.Millisecond) {
		var unread int
		closed := raw.Control(func(fd uintptr) { unread, err = unix.IoctlGetInt(int(fd), unix.SIOCOUTQ) })
		if err = errors.Join(closed, err); err != nil || unread == 0 {
			return err
		}
		// An idle Go runtime would round the pause up to a millisecond. Waking early does no harm.
		_ = unix.Nanosleep(new(unix.NsecToTimespec(pause.Nanoseconds())), nil)
	}
}

func (b *bus) close() { b.conn.Close() }

func (b *bus) callOn(ctx context.Context, path dbus.ObjectPath, method string, args ...any) *dbus.Call {
	ctx, cancel := context.WithTimeout(ctx, answerLimit)
	defer cancel()
	return b.conn.Object(systemdName, path).CallWithContext(ctx, method, 0, args...)
}

// call invokes a method of the manager.
func (b *bus) call(ctx context.Context, method string, args ...any) *dbus.Call {
	return b.callOn(ctx, systemdPath, managerInterface+"."+method, args...)
}

// property reads one property. Asking for all at once costs systemd far more than a few round trips.
func (b *bus) property(ctx context.Context, path dbus.ObjectPath, iface, name string, into any) error {
	if err := b.callOn(ctx, path, "org.freedesktop.DBus.Properties.Get", iface, name).Store(into); err != nil {
		return fmt.Errorf("cannot ask systemd for %s: %w", name, err)
	}
	return nil
}

// unit is a row of ListUnitsByNames, whose order the fields follow.
type unit struct {
	// ID is the unit's own name, also when it was asked for by an alias.
	ID          string
	Description string
	LoadState   string
	ActiveState string
	SubState    string
	Following   string
	Path        dbus.ObjectPath
	JobID       uint32
	JobType     string
	JobPath     dbus.ObjectPath
}

// units describes the named units, in order, and tells where the answer stands among the signals.
func (b *bus) units(ctx context.Context, names ...string) ([]unit, dbus.Sequence, error) {
	var units []unit
	call := b.call(ctx, "ListUnitsByNames", names)
	if err := call.Store(&units); err != nil {
		return nil, 0, fmt.Errorf("cannot ask systemd: %w", err)
	}
	if len(units) != len(names) {
		return nil, 0, fmt.Errorf("cannot ask systemd: it does not accept the unit names %q", names)
	}
	return units, call.ResponseSequence, nil
}

// endedJob is the signal JobRemoved.
type endedJob struct {
	path         dbus.ObjectPath
	unit, result string
}

func parseEndedJob(signal *dbus.Signal) (job endedJob, ok bool) {
	ok = signal.Name == managerInterface+".JobRemoved" &&
		dbus.Store(signal.Body, new(uint32), &job.path, &job.unit, &job.result) == nil
	return job, ok
}

// runJob queues a job with a method such as StartUnit, and returns its result: done, failed, dependency...
func (b *bus) runJob(ctx context.Context, method, name string) (string, error) {
	signals := make(chan *dbus.Signal, 64)
	b.conn.Signal(signals)
	defer b.conn.RemoveSignal(signals)

	var path dbus.ObjectPath
	if err := b.call(ctx, method, name, "replace").Store(&path); err != nil {
		return "", err
	}
	for {
		select {
		case <-ctx.Done():
			return "", context.Cause(ctx)
		case signal, open := <-signals:
			if !open {
				return "", io.ErrUnexpectedEOF
			}
			if job, ok := parseEndedJob(signal); ok && job.path == path {
				return job.result, nil
			}
		}
	}
}
