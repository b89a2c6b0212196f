//go:build system

package web_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"kedge/internal/protocol"
	"kedge/internal/sandbox/sandboxtest"
)

type browser struct {
	*sandboxtest.Fleet
	ctx context.Context
}

func startBrowser(f *sandboxtest.Fleet) browser {
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.DisableGPU, chromedp.WindowSize(1280, 900),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.Flag("no-sandbox", os.Geteuid() == 0))
	ctx, cancel := context.WithTimeout(context.Background(), 8*time.Minute)
	f.T.Cleanup(cancel)
	ctx, stopProcess := chromedp.NewExecAllocator(ctx, options...)
	f.T.Cleanup(stopProcess)
	ctx, closeTab := chromedp.NewContext(ctx)
	f.T.Cleanup(closeTab)
	return browser{f, ctx}
}

func (b browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.T.Helper()
	b.Check(chromedp.Do(b.ctx, steps...))
}

// await waits until a JavaScript expression is true. It may throw while a page loads.
func (b browser) await(expression string) {
	b.T.Helper()
	b.Await(expression, func() bool {
		holds, err := chromedp.Run(b.ctx, chromedp.Evaluate[bool]("Boolean("+expression+")"))
		return err == nil && holds
	})
}

func (b browser) awaitText(selector, text string) {
	b.T.Helper()
	b.await(fmt.Sprintf("document.readyState == 'complete' && document.querySelector(%q).innerText.includes(%q)", selector, text))
}

func TestAnOperatorFollowsARolloutInChromium(t *testing.T) {
	f := sandboxtest.Standard(t)
	f.Patch(protocol.PathRings+"/web", JSON{"failure_count_threshold": 5})
	f.Patch(protocol.PathEnvironments+"/prod", JSON{"requires_approval": true})
	first, second := f.Agent("stg-1", "staging", "web"), f.Agent("stg-2", "staging", "web")
	broken := f.Scripted("web-1", "prod", "web")
	f.Check(first.Stop())
	f.Check(second.Stop())
	f.Deploy("v1.0.0", sandboxtest.Motd("hello"))
	b := startBrowser(f)

	b.do(chromedp.Navigate(f.Server.HTTPURL+"/rollouts/v1.0.0"), chromedp.SendKeys(chromedp.CSS("[name=token]"), f.Login.Token+"\n"))
	b.awaitText("h1", "v1.0.0 is rolling through staging.")
	b.await(`document.cookie == "" && (window.sameDocument = true)`)

	// The page follows the rollout while an open dialog keeps its text and the focus.
	b.do(chromedp.Click(chromedp.CSS("a[href$='/halt']")), chromedp.SendKeys(chromedp.CSS("dialog [name=reason]"), "half a thought"))
	first.Start()
	b.await(`document.querySelectorAll(".cell.applied").length == 1`)
	b.await(`document.querySelector("dialog").open && document.activeElement.value == "half a thought"`)
	b.do(chromedp.Click(chromedp.CSS("dialog [data-dismiss]")))

	// The button under the focus stays the same one when another appears before it.
	b.await(`document.activeElement.href.endsWith("/halt")`)
	second.Start()
	b.awaitText("h1", "The rollout needs approval to enter prod.")
	b.await(`window.sameDocument && document.activeElement.href.endsWith("/halt")`)

	b.do(chromedp.Click(chromedp.CSS("a[href$='/approve']")), chromedp.Click(chromedp.CSS("dialog button")))
	b.awaitText(".notice", "Approved v1.0.0 for prod.")
	const complaint = `<img src=x onerror="document.title='run'"> cannot start`
	broken.Fail("Service[shop]", complaint)
	b.awaitText("#failures", complaint)

	b.do(chromedp.Click(chromedp.CSS(".cell.failed")))
	b.awaitText(".result[open] .reason", complaint)
	b.await(`document.title == "web-1 · Kedge" && !document.querySelector("main img")`)

	// Another origin's form comes with the cookie, since browsers share it among ports, and is refused.
	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `<!doctype html><form method="post" action="%s/rings/web/pause"><button>Win</button></form>`, f.Server.HTTPURL)
	}))
	defer other.Close()
	b.do(chromedp.Navigate(other.URL), chromedp.Click(chromedp.CSS("button")))
	b.awaitText("body", "cross-origin request")
	if broken.Assignment().Paused {
		t.Fatal("another site paused the ring")
	}

	b.do(chromedp.Navigate(f.Server.HTTPURL+"/machines/web-1"), chromedp.Click(chromedp.CSS("a[href='/rings/web/pause']")),
		chromedp.SendKeys(chromedp.CSS("dialog [name=reason]"), "looking into it\n"))
	b.awaitText("#pauses", "Its ring, web, is paused: looking into it")
	if assignment := broken.Assignment(); !assignment.Paused || !strings.Contains(assignment.PauseReason, "looking into it") {
		t.Errorf("the machine is told %+v", assignment)
	}

	f.Check(f.StopServer())
	b.awaitText("#live", "Not live")
	f.Check(f.StartServer(t.Context()))
	b.await(`document.querySelector("#live").innerText == "Live"`)
}
