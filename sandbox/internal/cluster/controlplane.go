package cluster

import (
	"context"
	_ "embed"
	"fmt"
	"net"
	"os"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
)

const (
	etcdData     = "etcd-data"
	auditFile    = "audit-policy.yaml"
	egressFile   = "egress.yaml"
	startTimeout = 2 * time.Minute
)

var (
	//go:embed audit-policy.yaml
	auditPolicy []byte
	//go:embed egress.yaml
	egressConfig []byte
)

// workloadControllers are those that make, count or scale pods.
var workloadControllers = []string{
	"cronjob", "daemonset", "deployment", "disruption", "horizontalpodautoscaling",
	"job", "replicaset", "replicationcontroller", "statefulset",
}

func (c *Cluster) startControlPlane(ctx context.Context) error {
	ports, err := freePorts(3)
	if err != nil {
		return err
	}
	etcd, peer := fmt.Sprintf("http://127.0.0.1:%d", ports[0]), fmt.Sprintf("http://127.0.0.1:%d", ports[1])
	c.Server = fmt.Sprintf("https://127.0.0.1:%d", ports[2])
	if err := c.writeConfig(); err != nil {
		return err
	}
	client, err := newClient(c.path(systemKubeconfig), "sandbox")
	if err != nil {
		return err
	}

	if err := c.runComponent("etcd", c.etcdFlags(etcd, peer)); err != nil {
		return err
	}
	c.startAPIServer = func() error { return c.runComponent("kube-apiserver", c.apiServerFlags(etcd, ports[2])) }
	if err := c.startAPIServer(); err != nil {
		return err
	}
	if err := c.await(ctx, "kube-apiserver", func(ctx context.Context) error {
		return client.RESTClient().Get().AbsPath("/readyz").Do(ctx).Error()
	}); err != nil {
		return err
	}
	if err := c.runComponent("kube-controller-manager", c.controllerManagerFlags()); err != nil {
		return err
	}
	return c.await(ctx, "kube-controller-manager", func(ctx context.Context) error {
		_, err := client.CoreV1().ServiceAccounts(metav1.NamespaceDefault).Get(ctx, "default", metav1.GetOptions{})
		return err
	})
}

// runComponent allows no time for a clean shutdown: there is nothing to save.
func (c *Cluster) runComponent(name string, flags []string) error {
	return c.Run(name, 0, "controlplane", append([]string{name}, flags...)...)
}

func (c *Cluster) writeConfig() error {
	files, err := credentials(c.Server)
	if err != nil {
		return fmt.Errorf("make credentials: %w", err)
	}
	files[auditFile], files[egressFile] = auditPolicy, egressConfig
	for name, content := range files {
		if err := os.WriteFile(c.path(name), content, 0o600); err != nil {
			return err
		}
	}
	return nil
}

func (c *Cluster) etcdFlags(client, peer string) []string {
	return []string{
		"--data-dir=" + c.path(etcdData),
		"--listen-client-urls=" + client,
		"--advertise-client-urls=" + client,
		"--listen-peer-urls=" + peer,
		"--initial-advertise-peer-urls=" + peer,
		"--initial-cluster=default=" + peer,
		"--unsafe-no-fsync",
		"--log-level=warn",
	}
}

func (c *Cluster) apiServerFlags(etcd string, port int) []string {
	return []string{
		"--etcd-servers=" + etcd,
		"--bind-address=127.0.0.1",
		"--advertise-address=127.0.0.1",
		"--endpoint-reconciler-type=none", // an endpoint may not be a loopback address
		fmt.Sprintf("--secure-port=%d", port),
		"--tls-cert-file=" + c.path(servingCert),
		"--tls-private-key-file=" + c.path(servingKey),
		"--token-auth-file=" + c.path(tokenFile),
		"--authorization-mode=RBAC",
		"--service-account-issuer=https://kubernetes.default.svc",
		"--service-account-key-file=" + c.path(signingKey),
		"--service-account-signing-key-file=" + c.path(signingKey),
		"--service-cluster-ip-range=10.96.0.0/16",
		"--allow-privileged",
		"--disable-admission-plugins=TaintNodesByCondition", // nothing would lift the taint
		"--egress-selector-config-file=" + c.path(egressFile),
		"--audit-policy-file=" + c.path(auditFile),
		"--audit-log-path=" + c.AuditLog,
		"--audit-log-mode=blocking",
		"--audit-log-maxsize=100000", // megabytes: readers keep offsets, so never rotate
	}
}

func (c *Cluster) controllerManagerFlags() []string {
	// The simulated node sends no heartbeats, and must not be declared dead.
	controllers := []string{"*", "-nodelifecycle", "-taint-eviction-controller"}
	if c.opts.NoWorkloads {
		for _, name := range workloadControllers {
			controllers = append(controllers, "-"+name)
		}
	}
	return []string{
		"--kubeconfig=" + c.path(systemKubeconfig),
		"--controllers=" + strings.Join(controllers, ","),
		"--secure-port=0",
		"--leader-elect=false",
		"--root-ca-file=" + c.path(caCert),
		"--service-account-private-key-file=" + c.path(signingKey),
		"--flex-volume-plugin-dir=" + c.path("volume-plugins"), // the default is under /usr, and gets created
		"--horizontal-pod-autoscaler-sync-period=1s",
		"--pvclaimbinder-sync-period=1s",
		"--kube-api-qps=1000",
		"--kube-api-burst=2000",
	}
}

// await polls until a component passes its probe.
func (c *Cluster) await(ctx context.Context, name string, probe func(context.Context) error) error {
	var last error
	err := wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, startTimeout, true, func(ctx context.Context) (bool, error) {
		last = probe(ctx)
		return last == nil, nil
	})
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return context.Cause(ctx)
	}
	return fmt.Errorf("%s is not ready after %s: %w; see %s", name, startTimeout, last, c.path(name+".log"))
}

// freePorts returns n different loopback ports that are unused just now.
func freePorts(n int) ([]int, error) {
	var ports []int
	for range n {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return nil, fmt.Errorf("find a free port: %w", err)
		}
		defer listener.Close()
		ports = append(ports, listener.Addr().(*net.TCPAddr).Port)
	}
	return ports, nil
}
