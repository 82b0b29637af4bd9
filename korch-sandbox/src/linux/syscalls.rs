//! The seccomp filters, for what Landlock does not cover.

use std::collections::BTreeMap;

use libc::*;
use seccompiler::SeccompCmpOp::{self, Eq, MaskedEq, Ne};
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCondition, SeccompFilter,
    SeccompRule, apply_filter, sock_filter,
};

/// A call with no rule always matches.
type Rules = BTreeMap<i64, Vec<SeccompRule>>;

/// `setxattrat`. Calls from here on are newer than these lists, or are those of the x32 ABI.
const FIRST_UNKNOWN: u32 = 463;
const FCHMODAT2: i64 = 452;
const SOCKET_TYPE: u64 = 0xf;
const FS_IOC_FSSETXATTR: u64 = 0x401c_5820;

#[rustfmt::skip]
const FORBIDDEN: &[i64] = &[
    SYS_unshare, SYS_setns, SYS_mount, SYS_umount2, SYS_pivot_root, SYS_chroot, SYS_open_tree,
    SYS_move_mount, SYS_fsopen, SYS_fsconfig, SYS_fsmount, SYS_fspick, SYS_mount_setattr,
    SYS_open_by_handle_at, SYS_fanotify_init, SYS_bpf, SYS_perf_event_open, SYS_userfaultfd, SYS_syslog,
    // These name what other processes share by keys, which are no paths.
    SYS_keyctl, SYS_add_key, SYS_request_key, SYS_mq_open, SYS_mq_unlink,
    SYS_shmget, SYS_shmat, SYS_shmctl, SYS_msgget, SYS_msgsnd, SYS_msgrcv, SYS_msgctl,
    SYS_semget, SYS_semop, SYS_semtimedop, SYS_semctl,
];
/// A filter cannot see what these do. Programs fall back on older calls.
const OPAQUE: &[i64] = &[SYS_io_uring_setup, SYS_io_uring_enter, SYS_io_uring_register, SYS_clone3];
#[rustfmt::skip]
const ATTRIBUTES: &[i64] = &[
    SYS_setxattr, SYS_lsetxattr, SYS_fsetxattr, SYS_removexattr, SYS_lremovexattr, SYS_fremovexattr,
];
const OWNERS: &[i64] = &[
    SYS_fchown,
    SYS_fchownat,
    #[cfg(target_arch = "x86_64")]
    SYS_chown,
    #[cfg(target_arch = "x86_64")]
    SYS_lchown,
];
/// Each with the position of its mode.
const MODES: &[(i64, u8)] = &[
    (SYS_fchmod, 1),
    (SYS_fchmodat, 2),
    (FCHMODAT2, 2),
    #[cfg(target_arch = "x86_64")]
    (SYS_chmod, 1),
];

pub fn filter(has_network: bool) -> Result<(), seccompiler::Error> {
    let programs = [
        answering(EPERM, forbidden(has_network)?)?,
        [&refusing_unknown()[..], &answering(ENOSYS, always(OPAQUE))?].concat(),
        answering(EOPNOTSUPP, always(ATTRIBUTES))?,
        // They succeed and do nothing, since `tar` and `cp -p` give up if they fail.
        answering(0, always(OWNERS))?,
    ];
    programs.iter().try_for_each(|program| apply_filter(program))
}

fn forbidden(has_network: bool) -> Result<Rules, BackendError> {
    let mut rules = always(FORBIDDEN);
    let other_family = rule(&[(0, Ne, AF_INET as u64), (0, Ne, AF_INET6 as u64)])?;
    rules.insert(SYS_socket, Vec::from_iter(has_network.then_some(other_family)));
    // One of a pair of datagram sockets can send to any path.
    let of_type = |kind: c_int| rule(&[(1, MaskedEq(SOCKET_TYPE), kind as u64)]);
    let pairs = vec![rule(&[(0, Ne, AF_UNIX as u64)])?, of_type(SOCK_DGRAM)?, of_type(SOCK_RAW)?];
    rules.insert(SYS_socketpair, pairs);
    // The other namespaces take a capability.
    rules.insert(SYS_clone, vec![has_bit(0, CLONE_NEWUSER as u64)?]);
    // A limit on another process can kill it.
    rules.insert(SYS_prlimit64, vec![rule(&[(0, Ne, 0)])?]);
    #[allow(clippy::unnecessary_cast, reason = "the type differs between C libraries")]
    let requests = [TIOCSTI as u64, TIOCLINUX as u64, FS_IOC_SETFLAGS as u64, FS_IOC_FSSETXATTR];
    let requests = requests.iter().map(|request| rule(&[(1, Eq, *request)]));
    rules.insert(SYS_ioctl, requests.collect::<Result<_, _>>()?);
    for &(call, mode) in MODES {
        rules.insert(call, vec![has_bit(mode, S_ISUID.into())?, has_bit(mode, S_ISGID.into())?]);
    }
    Ok(rules)
}

fn always(calls: &[i64]) -> Rules {
    calls.iter().map(|call| (*call, Vec::new())).collect()
}

fn has_bit(argument: u8, bit: u64) -> Result<SeccompRule, BackendError> {
    rule(&[(argument, MaskedEq(bit), bit)])
}

/// Compares the low 32 bits, since the kernel ignores the rest of these arguments.
fn rule(all: &[(u8, SeccompCmpOp, u64)]) -> Result<SeccompRule, BackendError> {
    let conditions = all.iter().map(|(argument, comparison, value)| {
        SeccompCondition::new(*argument, SeccompCmpArgLen::Dword, comparison.clone(), *value)
    });
    SeccompRule::new(conditions.collect::<Result<_, _>>()?)
}

/// It also kills a process that makes the calls of another architecture.
fn answering(errno: c_int, rules: Rules) -> Result<BpfProgram, BackendError> {
    let (answer, architecture) = (SeccompAction::Errno(errno as u32), std::env::consts::ARCH);
    SeccompFilter::new(rules, SeccompAction::Allow, answer, architecture.try_into()?)?.try_into()
}

/// By hand, since seccompiler has no ranges of calls.
fn refusing_unknown() -> [sock_filter; 3] {
    let step = |code: u32, jf, k| sock_filter { code: code as u16, jt: 0, jf, k };
    [
        step(BPF_LD | BPF_W | BPF_ABS, 0, 0),
        step(BPF_JMP | BPF_JGE | BPF_K, 1, FIRST_UNKNOWN),
        step(BPF_RET | BPF_K, 0, SECCOMP_RET_ERRNO | ENOSYS as u32),
    ]
}
