use h5mpi::Channel;

fn freed(channel: &Channel<f64>) -> h5mpi::Result<()> {
    channel.scope(|scope| {
        let outgoing = vec![1.0];
        std::mem::forget(scope.send(&outgoing, 1)?);
        Ok(())
    })
}

fn touched(channel: &Channel<f64>, incoming: &mut [f64]) -> h5mpi::Result<f64> {
    channel.scope(|scope| {
        std::mem::forget(scope.receive_into(1, incoming)?);
        Ok(incoming[0])
    })
}

fn main() {}
