package web_test

import (
	"html"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	"kedge/internal/protocol"
	"kedge/internal/sandbox/sandboxtest"
)

func TestEmptyPagesSayWhatToDoNext(t *testing.T) {
	t.Parallel()
	f := sandboxtest.Start(t)
	v := signedIn(f, f.Login.Token)
	for path, text := range map[string]string{
		"/": "kedge env create", "/rollouts": "kedge deploy", "/releases": "kedge deploy", "/builds": "Build a release",
		"/previews": "kedge release preview", "/machines": "Add a machine", "/enrollments": "Add a machine", "/drift": "Nothing has drifted",
		"/environments": "kedge env create", "/rings": "kedge ring create", "/webhooks": "kedge webhook create", "/events": "The write token admin was created.",
	} {
		v.get(path).want(http.StatusOK, text).without("Nothing matches")
	}
	v.get("/machines/nobody").want(http.StatusNotFound, "nobody")
	v.get("/rollouts/latest").want(http.StatusNotFound, "Nothing has been rolled out yet.")
	v.get("/previews/none").want(http.StatusNotFound)
	v.get("/nowhere").want(http.StatusNotFound, "no such page")
}

func TestPages(t *testing.T) {
	t.Parallel()
	f := startBusyFleet(t, 24, "")
	v := signedIn(f.Fleet, f.Login.Token)
	machine := "/machines/" + f.failing
	for _, page := range []struct {
		path       string
		has, lacks []string
	}{
		{"/", []string{"1 of 24 machines is failing.", "1 machine is paused", "machines behind v1.1.1", "24 changes on 24 machines", "The webhook to"}, []string{"first rollout"}},
		{"/rollouts", []string{"v1.0.0", "completed", "a misspelt owner"}, nil},
		{"/rollouts?status=completed", []string{"v1.0.0"}, []string{"v1.1.1"}},
		{"/rollouts/latest", []string{
			">In prod, prod-web-00001 is failing.</h1>", "1 machine failed", "there is no user shopp", `title="prod-web-00001: failed"`,
			"Approved", "Soaks for 30m", "Tolerates 5% silent", `class="next">100% <time`, "2 of 2 slots held", "number 1 in line",
		}, []string{"came later"}},
		{"/rollouts/v1.1.1?state=failed", []string{`id="m-prod-web-00001"`, "1–1 of 1"}, []string{`id="m-prod-web-00002"`}},
		{"/rollouts/v1.1.0", []string{"The rollout is halted", "The rollout of v1.1.1</a> came later"}, []string{"/yank", "/roll-out"}},
		{"/releases", []string{"v1.2.0", "More connections", "yanked: a misspelt owner"}, nil},
		{"/releases?status=yanked", []string{"v1.1.0"}, []string{"v1.2.0"}},
		{"/builds?status=failed", []string{"Flie"}, []string{"v1.2.0"}},
		{"/previews", []string{"v1.2.0", "all environments"}, nil},
		{"/previews/" + f.preview, []string{"would fail", "would update", "worker_connections 4096", "Service[nginx]", "staging-web-00001"}, nil},
		{"/previews/" + f.preview + "?effect=fail", []string{"no user shopp"}, []string{"worker_connections"}},
		{"/machines?q=EDGE&environment=staging", []string{"staging-edge-00002", "1–2 of 2"}, []string{"prod-edge", "staging-web"}},
		{"/machines?state=failed", []string{f.failing}, []string{f.paused}},
		{"/machines?condition=paused", []string{f.paused}, []string{f.failing}},
		{"/machines?condition=unassigned", []string{"Nothing matches."}, []string{f.failing}},
		{machine, []string{"no user shopp", "worker_connections 4096", "3 resources, 1 changed, 1 failed"}, []string{"Package[nginx]"}},
		{machine + "?q=package", []string{"Package[nginx]"}, []string{"no user shopp"}},
		{machine + "?release=v1.0.0", []string{"2 resources"}, []string{"no user shopp"}},
		{machine + "/values", []string{"nginx.workers", "<pre>16</pre>", "environment prod", "db.password"}, []string{"hunter2"}},
		{machine + "/values?layer=environment+prod", []string{"nginx.workers"}, []string{"db.password"}},
		{machine + "/drift", []string{"File[motd]", "repaired"}, []string{"File[sshd-config]"}},
		{machine + "/events", []string{"The machine prod-web-00001 was enrolled."}, []string{f.paused}},
		{"/machines/" + f.paused, []string{"replacing a disk", "has confirmed it", "debugging", "rack=b7"}, nil},
		{"/drift?q=sshd", []string{"File[sshd-config]", "1–8 of 8"}, []string{"File[motd]"}},
		{"/environments", []string{"needed", "30m", "5%", ">18<"}, nil},
		{"/environments?status=paused", []string{"Nothing matches."}, nil},
		{"/rings?q=db", []string{"<b>100%</b> at 30m"}, []string{"r-edge"}},
		{"/webhooks?status=failing", []string{"404", "signed"}, []string{"shared"}},
		{"/events?type=release", []string{"was yanked"}, []string{"was enrolled"}},
		{"/events?q=prod+was+changed", []string{"+ soak_seconds: 1800"}, nil},
		{"/enrollments", []string{"6 of 6"}, []string{"kedge_enroll_"}},
	} {
		v.get(page.path).want(http.StatusOK, page.has...).without(page.lacks...)
	}

	t.Run("every link leads somewhere", func(*testing.T) {
		seen := map[string]bool{}
		link := regexp.MustCompile(`(?:href|src)="(/[^"#]*)`)
		for _, path := range f.pages() {
			for _, match := range link.FindAllStringSubmatch(v.get(path).html, -1) {
				if !seen[match[1]] {
					seen[match[1]] = true
					v.get(html.UnescapeString(match[1])).want(http.StatusOK)
				}
			}
		}
	})

	t.Run("a bad address is no fault of the server", func(t *testing.T) {
		for _, path := range f.pages() {
			for _, query := range []string{"page=-1", "page=99999999999999999999", "q=%00%ff%25", "q=%zz", "state=x&status=x&period=x&release=x&type=%ff"} {
				if got := v.get(path + "?" + query); got.StatusCode >= http.StatusInternalServerError {
					t.Errorf("%s has status %d", got, got.StatusCode)
				}
			}
		}
	})
}

func TestPagesShowWhatStaysOnAMachine(t *testing.T) {
	t.Parallel()
	f := sandboxtest.Standard(t)
	m := f.Scripted("web-1", "staging", "web")
	f.Deploy("v1.0.0", sandboxtest.Motd("one"))
	preview := m.LeaveRemains("v1.0.0")

	v := signedIn(f, f.Login.Token)
	v.get("/machines/web-1").want(http.StatusOK, "partly undone", ">Exec[migrate]<", ">File[old]<", "/etc/old stays")
	v.get("/machines/web-1?q=migrate").want(http.StatusOK, ">Exec[migrate]<").without("File[old]")
	v.get("/rollouts/v1.0.0").want(http.StatusOK, "Not undone", "it has no undo")
	v.get("/previews/"+preview).want(http.StatusOK, "1 machine would keep a leftover", "/etc/old stays").without("cannot tell")
}

func TestOtherPeoplesTextStaysText(t *testing.T) {
	t.Parallel()
	f := startBusyFleet(t, 24, "\"'></pre><marquee>\x1b[2J\u202e")
	v := signedIn(f.Fleet, f.Login.Token)
	shown := 0
	for _, path := range append(f.pages(), "/machines?q=%22%3E%3Cmarquee%3E&ring=%3Cmarquee%3E", "/machines/%3Cmarquee%3E") {
		page := v.get(path).without("<marquee", "\x1b", "\u202e", "ZgotmplZ")
		if policy := page.Header.Get("Content-Security-Policy"); !strings.HasPrefix(policy, "default-src 'none';") || strings.Contains(policy, "unsafe") {
			t.Errorf("%s has the policy %q", page, policy)
		}
		if strings.Contains(page.html, "&lt;marquee&gt;") {
			shown++
		}
	}
	if shown < 15 {
		t.Errorf("only %d pages showed the text, so this test sees too little", shown)
	}
	// A hostname has no way into a page but as letters, digits and a few marks.
	v.post("/enrollments/new", "uses", "1", "ttl", "60", "hostname", "<marquee>").want(http.StatusUnprocessableEntity, "&lt;marquee&gt;").without("<marquee")
}

func TestLargeListsArePagedAndLargeRingsGrouped(t *testing.T) {
	t.Parallel()
	f := sandboxtest.Standard(t)
	crowd, err := f.AddCrowd(t.Context(), "staging", "web", 210)
	f.Check(err)
	f.Deploy("v1.0.0", sandboxtest.Motd("one"))
	f.Check(crowd[:70].Apply(t.Context()))
	v := signedIn(f, f.Login.Token)
	v.get("/machines?ring=web").want(http.StatusOK, "1–50 of 210", "00050", `href="/machines?page=2&amp;ring=web#list"`).without("00051", "Previous")
	v.get("/machines?page=5").want(http.StatusOK, "201–210 of 210", "Previous").without("00200", "Next")
	v.get("/events?page=2").want(http.StatusOK, "51–100<", "Next")
	v.get("/rollouts/v1.0.0").want(http.StatusOK, "70 applied", `d="M0 0.5h64M0 1.5h6"`, "140 pending").without(`class="cell `)
}

func TestGates(t *testing.T) {
	t.Parallel()
	f := sandboxtest.Standard(t)
	opens := f.Now().UTC().Add(3 * time.Hour)
	f.Patch(protocol.PathEnvironments+"/staging", JSON{"soak_seconds": 300, "offline_tolerance_pct": 50})
	f.Patch(protocol.PathEnvironments+"/prod", JSON{"requires_approval": true, "maintenance_windows": []protocol.Window{
		{Start: opens.Format("15:04"), End: opens.Add(time.Hour).Format("15:04")},
	}})
	awake := f.Scripted("awake", "staging", "web")
	f.Scripted("asleep", "staging", "web")
	f.Scripted("live", "prod", "web")
	f.Deploy("v1.0.0", sandboxtest.Motd("one"))
	v := signedIn(f, f.Login.Token)
	await := func(text string) visit {
		t.Helper()
		var page visit
		f.Await(text, func() bool {
			page = v.get("/rollouts/v1.0.0")
			return strings.Contains(page.html, text)
		})
		return page
	}
	await("v1.0.0 is rolling through staging.").want(http.StatusOK, "Needs approval", "Soaks for 5m").without("/approve")

	f.Skip(time.Hour)
	awake.Apply()
	await("Soak of 5m ends").want(http.StatusOK, "does not wait for 1 silent machine")

	f.Skip(6 * time.Minute)
	await("The rollout needs approval to enter prod.").want(http.StatusOK, "Approve for prod", "Soaked for 5m")
	v.get("/rollouts/v1.0.0/approve").want(http.StatusOK, `name="environment" value="prod"`)
	v.post("/rollouts/v1.0.0/approve", "environment", "staging").want(http.StatusConflict, "it waits at prod")
	v.post("/rollouts/v1.0.0/approve", "environment", "prod").want(http.StatusOK, "Approved v1.0.0 for prod.")
	await("Window opens").want(http.StatusOK, "in 1h ", "daily "+opens.Format("15:04"))
}

func BenchmarkPagesWith10000Machines(b *testing.B) {
	f := startBusyFleet(b, 10_000, "")
	v := newVisitor(f.Fleet)
	v.header.Set("Authorization", "Bearer "+f.Login.Token)
	for _, path := range append(f.pages(), "/machines?page=150", "/machines?q=web-01", "/events?q=nowhere", "/drift?q=File", "/metrics") {
		b.Run(strings.Replace(path, f.preview, "ID", 1), func(b *testing.B) {
			var size int
			for b.Loop() {
				size = len(v.get(path).want(http.StatusOK).html)
			}
			b.ReportMetric(float64(size), "B/page")
		})
	}
}

func TestPagesShowWavesAndTheOrderOfRings(t *testing.T) {
	t.Parallel()
	f := sandboxtest.Standard(t)
	f.Patch(protocol.PathRings+"/web", sandboxtest.JSON{"waves": true, "after": []string{"db"}})
	db := f.Scripted("db-1", "staging", "db")
	f.Scripted("db-2", "staging", "db")
	f.Scripted("web-1", "staging", "web")
	f.Deploy("v1.0.0", sandboxtest.Motd("one"))
	v := signedIn(f, f.Login.Token)
	v.get("/rings").want(http.StatusOK, "waves", "after db")
	v.get("/rollouts/v1.0.0").want(http.StatusOK, "opens in waves", "waits for db", "in a wave")

	db.Fail("File[motd]", "the disk is full")
	f.AwaitRollout("v1.0.0", protocol.RolloutHalted)
	v.get("/rollouts/v1.0.0").want(http.StatusOK, "only its ring halted")
	f.Deploy("v1.0.1", sandboxtest.Motd("two"))
	db.Apply()
	v.get("/rollouts/v1.0.0").want(http.StatusOK, "the disk is full", "When this one stopped: 1 waiting, 1 failed, 1 spared in a halted ring.")
}
