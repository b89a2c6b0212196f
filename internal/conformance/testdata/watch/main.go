// Watch prints what service.Watch reports about the services that its arguments name.
package main

import (
	"context"
	"fmt"
	"log"
	"os"

	"kedge/internal/node/host"
	"kedge/internal/node/resource/service"
)

func main() {
	h, err := host.Open("/")
	if err == nil {
		err = service.Watch(context.Background(), h, os.Args[1:], func(name string, event service.Event) { fmt.Println(name, event) })
	}
	log.Fatal(err)
}
