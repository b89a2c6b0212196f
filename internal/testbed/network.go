//go:build system

package testbed

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

// Listen opens a port on the machine's loopback, for a server that runs in the test.
func (m *Machine) Listen() net.Listener {
	m.t.Helper()
	return m.ListenOn("0")
}

// ListenOn is Listen for a given port.
func (m *Machine) ListenOn(port string) net.Listener {
	m.t.Helper()
	listener, err := inNetwork(m.pid, func() (net.Listener, error) { return net.Listen("tcp", "127.0.0.1:"+port) })
	m.check(err)
	m.t.Cleanup(func() { listener.Close() })
	return listener
}

// Forward joins each connection to a port of the machine's loopback to one that dial opens. It is the only
// way out of a container.
func (m *Machine) Forward(port string, dial func() (net.Conn, error)) {
	m.t.Helper()
	go forward(m.ListenOn(port), dial)
}

func forward(listener net.Listener, dial func() (net.Conn, error)) {
	for {
		inside, err := listener.Accept()
		if err != nil {
			return
		}
		outside, err := dial()
		if err != nil {
			inside.Close()
			continue
		}
		for _, ends := range [][2]net.Conn{{inside, outside}, {outside, inside}} {
			go func() {
				_, _ = io.Copy(ends[0], ends[1]) // it ends when either side closes
				ends[0].Close()
			}()
		}
	}
}

// DialContext connects from inside the machine, and fits http.Transport. The address must hold an IP, not a name.
func (m *Machine) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	return inNetwork(m.pid, func() (net.Conn, error) { return new(net.Dialer).DialContext(ctx, network, address) })
}

// inNetwork opens a socket in the network namespace of a process, where it stays whoever uses it.
func inNetwork[Socket any](pid int, open func() (Socket, error)) (socket Socket, err error) {
	namespace, err := os.Open(fmt.Sprintf("/proc/%d/ns/net", pid))
	if err != nil {
		return socket, err
	}
	defer namespace.Close()
	done := make(chan struct{})
	go func() {
		defer close(done)
		runtime.LockOSThread() // never unlocked, so the thread ends with the goroutine
		if err = unix.Setns(int(namespace.Fd()), unix.CLONE_NEWNET); err == nil {
			socket, err = open()
		}
	}()
	<-done
	return socket, err
}
