package service

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net"
	"os"
	"strconv"
	"sync"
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
	// returnLimit bounds the wait for a systemd that is being executed anew, as it is when it is upgraded.
	returnLimit = 20 * time.Second
	retryPause  = 50 * time.Millisecond
)

// bus is a connection to systemd.
type bus struct {
	// lasting means that a connection which has ended is replaced, and a call that was lost with it made again.
	lasting bool

	mu   sync.Mutex
	conn *dbus.Conn
}

func dialLasting(ctx context.Context) (*bus, error) {
	b := &bus{lasting: true}
	_, err := b.connection(ctx)
	return b, err
}

func (b *bus) connection(ctx context.Context) (*dbus.Conn, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for deadline := time.Now().Add(returnLimit); b.conn == nil || b.lasting && !b.conn.Connected(); time.Sleep(retryPause) {
		next, err := dial(ctx, dbus.WithSignalHandler(dbus.NewSequentialSignalHandler()))
		if err == nil {
			b.conn = next.conn
			break
		}
		// The socket's file outlasts an execution, so where none ever was there is nothing to wait for.
		if b.conn == nil && errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) || ctx.Err() != nil || time.Now().After(deadline) {
			b.lasting = false
			return nil, err
		}
	}
	return b.conn, nil
}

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
	return &bus{conn: conn}, nil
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
	var call *dbus.Call
	err := b.use(ctx, func(conn *dbus.Conn) error {
		call = callWith(ctx, conn, path, method, args...)
		return call.Err
	})
	if err != nil {
		return &dbus.Call{Err: err}
	}
	return call
}

func callWith(ctx context.Context, conn *dbus.Conn, path dbus.ObjectPath, method string, args ...any) *dbus.Call {
	ctx, cancel := context.WithTimeout(ctx, answerLimit)
	defer cancel()
	return conn.Object(systemdName, path).CallWithContext(ctx, method, 0, args...)
}

// use lends the connection, and lends the next one if it ends meanwhile.
func (b *bus) use(ctx context.Context, do func(*dbus.Conn) error) (err error) {
	const tries = 5
	for range tries {
		var conn *dbus.Conn
		if conn, err = b.connection(ctx); err != nil {
			return err
		}
		err = do(conn)
		_, broken := errors.AsType[*net.OpError](err)
		if err == nil || !broken && !errors.Is(err, io.EOF) && conn.Connected() {
			return err
		}
		conn.Close()
	}
	return err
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

// jobEnd is how a job ended.
type jobEnd struct {
	// result is done, failed, dependency...
	result string
	// announced has the unit's properties as systemd last signalled them. By the time that they
	// could be asked for, it may have forgotten a unit that is down.
	announced map[string]dbus.Variant
}

// runJob queues a job with a method such as StartUnit, and waits for it.
func (b *bus) runJob(ctx context.Context, method string, u unit) (end jobEnd, err error) {
	var job dbus.ObjectPath
	end.announced = map[string]dbus.Variant{}
	err = b.use(ctx, func(conn *dbus.Conn) error {
		signals := make(chan *dbus.Signal, 64)
		conn.Signal(signals)
		defer conn.RemoveSignal(signals)
		if !conn.Connected() {
			return io.EOF // and the channel would never be closed
		}
		if job == "" {
			if err := callWith(ctx, conn, systemdPath, managerInterface+"."+method, u.ID, "replace").Store(&job); err != nil {
				return err
			}
		} else if units, _, err := b.units(ctx, u.ID); err != nil {
			return err
		} else if units[0].JobPath != job {
			// A job outlasts the connection, and this one has ended unheard.
			if end.result = "done"; units[0].phase() == crashed {
				end.result = "failed"
			}
			return nil
		}
		return end.await(ctx, signals, job, u)
	})
	return end, err
}

func (end *jobEnd) await(ctx context.Context, signals <-chan *dbus.Signal, job dbus.ObjectPath, u unit) error {
	for {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case signal, open := <-signals:
			if !open {
				return io.EOF
			}
			if ended, ok := parseEndedJob(signal); ok && ended.path == job {
				end.result = ended.result
				return nil
			}
			if signal.Path == u.Path && len(signal.Body) > 1 {
				changed, _ := signal.Body[1].(map[string]dbus.Variant)
				maps.Copy(end.announced, changed)
			}
		}
	}
}
