// Package childtest starts the programs of a test so that they end when the test's process does, and no sooner.
package childtest

import (
	"cmp"
	"os/exec"
	"runtime"
	"sync"
	"syscall"
)

// Linux signals a child when the thread that started it ends. Go ends a thread whenever a goroutine that
// is locked to it returns, so every child is started by one thread that nothing else runs on.
var starter = sync.OnceValue(func() chan<- func() {
	starts := make(chan func())
	go func() {
		runtime.LockOSThread()
		for start := range starts {
			start()
		}
	}()
	return starts
})

// Start starts a command that gets the signal when this process ends.
func Start(cmd *exec.Cmd, signal syscall.Signal) error {
	cmd.SysProcAttr = cmp.Or(cmd.SysProcAttr, &syscall.SysProcAttr{})
	cmd.SysProcAttr.Pdeathsig = signal
	started := make(chan error)
	starter() <- func() { started <- cmd.Start() }
	return <-started
}
