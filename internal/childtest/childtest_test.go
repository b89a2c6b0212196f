package childtest_test

import (
	"os/exec"
	"runtime"
	"syscall"
	"testing"

	"kedge/internal/childtest"
)

func TestAChildOutlivesTheThreadThatAskedForIt(t *testing.T) {
	// The main thread never ends, so one try could pass by luck.
	for range 3 {
		cmd, started := exec.Command("sleep", "0.1"), make(chan error)
		go func() {
			runtime.LockOSThread()
			started <- childtest.Start(cmd, syscall.SIGKILL)
		}()
		if err := <-started; err != nil {
			t.Fatal(err)
		}
		if err := cmd.Wait(); err != nil {
			t.Fatal(err)
		}
	}
}
