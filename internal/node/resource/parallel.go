package resource

import (
	"runtime"
	"sync"
	"sync/atomic"
)

// maxWorkers keeps a pass from taking over a large machine, which has its own work to do.
const maxWorkers = 8

// Parallel calls do with every number below n, on several processors.
func Parallel(n int, do func(i int)) {
	var next atomic.Int64
	work := func() {
		for i := int(next.Add(1)) - 1; i < n; i = int(next.Add(1)) - 1 {
			do(i)
		}
	}
	var others sync.WaitGroup
	for range min(n, runtime.GOMAXPROCS(0), maxWorkers) - 1 {
		others.Go(work)
	}
	work()
	others.Wait()
}
